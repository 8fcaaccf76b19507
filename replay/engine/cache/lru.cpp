// Evicts the block that has gone unused longest.
#include <algorithm>

#include "replay/engine/cache/policy.hpp"

namespace reprise {

std::vector<Blocks> lru_hits(const CacheHistory& history, const CacheLimits& limits) {
  std::vector<Blocks> hits(history.size());
  for (std::size_t i = 0; i < history.size(); ++i) {
    for (const BlockReuse& reuse : history[i].reuses) {
      hits[i] += std::clamp(limits.capacity - reuse.ahead, Blocks{}, reuse.end - reuse.begin);
    }
  }
  return hits;
}

}  // namespace reprise
