// Where each request's reusable tokens were when it was looked up, and for how long they had lain
// unused. Every request leaves a copy of its prompt, of which later hits take over the front.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "metrics/explain/costs.hpp"

namespace reprise::explain {

// What a cache may run out of.
enum class Measure : std::uint8_t { tokens, conversations, seconds };
inline constexpr std::array kMeasures{Measure::tokens, Measure::conversations, Measure::seconds};

struct Copy {
  // The reuse distance of the token at `depth`: what its pool used since. LRU evicts from the end.
  double distance(Measure measure, double depth) const;

  std::uint32_t owner = 0;  // The request that used it last.
  double from = 0;          // Tokens before this were used again since.
  double to = 0;            // Those that it shares with the request.
  std::array<double, kMeasures.size()> since{};
  bool finished = true;  // Its own prefill had ended.
};

struct CopiesFound {
  std::vector<Copy> copies;  // The longest first. Of a request that hit all, only the one it hit.
  bool older_turn = false;  // It hit the last of them, which was older than the one that it missed.
};

// For each request.
std::vector<CopiesFound> find_copies(const ServedRun& run, const RunCosts& costs);

}  // namespace reprise::explain
