// Which requests a change lies in.
#pragma once

#include <string>
#include <vector>

#include "metrics/diff/change.hpp"

namespace reprise {

struct GroupChange {
  std::string name;  // In JSON.
  std::string label;
  std::size_t pairs = 0;
  std::optional<Change> itl;
  std::optional<Change> ttft;
};

// By root and subagent, hit and miss, and prompt length. Groups without a pair are left out.
std::vector<GroupChange> split_change(const Pairing& pairing);

// Such as "all of it in prompts over 100k that missed the cache". Empty unless a minority of the
// pairs holds most of the change. `worse` says which way it went.
std::string place_of_change(const Pairing& pairing, Timing timing, bool worse);

}  // namespace reprise
