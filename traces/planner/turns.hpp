// What each turn takes from the turns before it: messages, waits and cache hits.
#pragma once

#include <cstddef>
#include <vector>

#include "traces/plan.hpp"
#include "traces/planner/chains.hpp"

namespace reprise {

// The requests behind each of a plan's conversations, turn by turn.
using Recorded = std::vector<std::vector<Placed>>;

// Sets Turn::layout. The first `system` blocks of turn 0 are the system message.
void lay_out_messages(std::vector<Turn>& turns, const std::vector<Placed>& recorded, Blocks system,
                      Tokens block_size);

// Sets Turn::waits_for among the conversations of one agent.
void add_cross_waits(Plan& plan, const Recorded& recorded, const std::vector<std::size_t>& scope);

// Sets Turn::ideal_hits.
void count_ideal_hits(Plan& plan, const Recorded& recorded);

}  // namespace reprise
