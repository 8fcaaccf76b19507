// Weka traces, the JSON form in which AgentX's sessions are published.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "traces/format.hpp"

namespace reprise {

Format weka_format();

// Removes what agentx-harness refuses to load, and returns what that changes about the load.
std::vector<std::string_view> make_portable(Trace& trace);

// One line, without its newline. Ids are declared local, the only scope that other tools take.
std::string weka_json(const Trace& trace);

}  // namespace reprise
