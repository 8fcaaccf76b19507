// What AgentX fixes: its public corpora, and the locks that a submission must keep.
#pragma once

#include <string>
#include <string_view>

#include "replay/run/workload/workload.hpp"

namespace reprise {

// Like "agentx", but with the reference harness's plain defaults.
inline constexpr std::string_view kBareScenario = "inferencex-agentx-mvp";

// The Hugging Face data set behind a --public-dataset name. Throws InputError.
std::string public_dataset_repo(std::string_view name);

// Notes a departure from the scenario, if there is one. Throws InputError without unsafe_override.
void break_lock(WorkloadSettings& settings, const std::string& requirement);

// Calls break_lock for each lock on the workload that is broken.
void check_locks(WorkloadSettings& settings);

}  // namespace reprise
