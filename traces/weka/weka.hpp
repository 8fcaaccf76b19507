// Weka traces, the JSON form in which AgentX's sessions are published.
#pragma once

#include <string>

#include "traces/format.hpp"

namespace reprise {

Format weka_format();

// One line, without its newline. Ids are declared local, the only scope that other tools take.
std::string weka_json(const Trace& trace);

}  // namespace reprise
