#pragma once

#include <string>

#include "replay/run/live/target.hpp"
#include "replay/run/workload/workload.hpp"

namespace reprise {

// What a run would send if the server answered as fast as the recorded one. Contacts no server.
std::string dry_run(const Corpus& corpus, const WorkloadSettings& workload, TargetSettings target);

}  // namespace reprise
