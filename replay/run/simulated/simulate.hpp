// A run against the simulated engine, in virtual time.
#pragma once

#include "base/files.hpp"
#include "metrics/summary/summary.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/run/workload/workload.hpp"

namespace reprise {

// Writes the files of a real run to `folder`, marked simulated. Equal arguments give equal figures.
// Throws InputError or RunError.
Summary run_simulation(const Corpus& corpus, const WorkloadSettings& workload,
                       const EngineProfile& profile, const Path& folder);

}  // namespace reprise
