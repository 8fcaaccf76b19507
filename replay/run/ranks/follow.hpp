// The side of every rank but 0: it sends what it is given, and keeps its own copy of the records.
#pragma once

#include "replay/run/live/target.hpp"
#include "replay/run/ranks/ranks.hpp"
#include "replay/run/workload/workload.hpp"

namespace reprise {

// Serves one run after another until rank 0 quits. Throws InputError or RunError.
void follow_lead(Ranks& ranks, const Corpus& corpus, const WorkloadSettings& workload,
                 const TargetSettings& target);

}  // namespace reprise
