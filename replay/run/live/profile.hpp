// One run against a server, from the first contact to the result folder.
#pragma once

#include "metrics/summary.hpp"
#include "replay/run/live/target.hpp"
#include "replay/run/workload.hpp"

namespace reprise {

class Ranks;

// Throws InputError or RunError if the load cannot start. Once it has, there is a summary, which
// says how the run ended. Each call has a salt of its own. With `ranks`, this is rank 0 and the
// others follow it.
Summary run_profile(const Corpus& corpus, const WorkloadSettings& workload,
                    const TargetSettings& target, const Path& folder, Ranks* ranks = nullptr);

}  // namespace reprise
