// LRU in which a block also expires when it has gone unused for the time-to-live.
#include <algorithm>

#include "replay/engine/cache/policy.hpp"

namespace reprise {

std::vector<Blocks> ttl_hits(const CacheHistory& history, const CacheLimits& limits) {
  // Expired blocks are the least recently used, so their leaving early saves no other block.
  std::vector<Blocks> hits = lru_hits(history, limits);
  for (std::size_t i = 0; i < history.size(); ++i) {
    for (const BlockReuse& reuse : history[i].reuses) {
      if (history[i].at - history[reuse.previous].at > limits.time_to_live) {
        hits[i] = std::min(hits[i], reuse.begin);
      }
    }
  }
  return hits;
}

}  // namespace reprise
