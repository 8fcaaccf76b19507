// Seeded synthetic sessions. The defaults follow real Claude Code sessions.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "traces/trace.hpp"

namespace reprise {

// Turns, lengths and times are the medians of long-tailed distributions.
struct GenerateOptions {
  std::size_t sessions = 100;
  std::uint64_t seed = 42;
  std::size_t turns = 46;        // Of a session's main agent.
  Tokens system_tokens{16'000};  // Tools and system prompt; exact.
  Tokens first_prompt{30'000};   // On top of those.
  Tokens growth{350};            // What a turn adds besides the previous output.
  Tokens output{216};
  Duration think_time = std::chrono::seconds{10};
  Tokens max_context{1'000'000};  // No prompt plus output exceeds it: the agent compacts first.
  double compaction = 0.003;      // The chance that a turn compacts all the same.
  double rewrite = 0.04;          // The chance that its history changes from some earlier point on.
  double spawn_chance = 0.001;    // The chance that a turn starts subagents, and waits for them.
  std::size_t fan_out = 3;        // How many it starts: from 1 to this.
  std::size_t subagent_turns = 8;
};

// Session number `index` is the same however many there are. Throws InputError.
Trace generate_trace(const GenerateOptions& options, std::size_t index);
std::vector<Trace> generate_traces(const GenerateOptions& options);

}  // namespace reprise
