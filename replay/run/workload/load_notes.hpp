// Warnings about a load that is not what its flags suggest.
#pragma once

#include <string>
#include <vector>

#include "replay/run/workload/workload.hpp"

namespace reprise {

std::vector<std::string> load_notes(const Corpus& corpus, const WorkloadSettings& settings);

}  // namespace reprise
