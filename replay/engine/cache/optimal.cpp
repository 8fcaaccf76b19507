// Evicts the block whose next use is farthest off (Belady). No policy can hit more blocks.
#include <algorithm>
#include <set>

#include "replay/engine/cache/policy.hpp"

namespace reprise {

std::vector<Blocks> optimal_hits(const CacheHistory& history, const CacheLimits& limits) {
  struct Claim {
    std::size_t visit;
    Blocks count;
  };
  std::vector<std::vector<Claim>> next_users(history.size());
  for (std::size_t i = 0; i < history.size(); ++i) {
    if (!history[i].counted) continue;
    for (const BlockReuse& reuse : history[i].reuses) {
      next_users[reuse.previous].push_back({i, reuse.end - reuse.begin});
    }
  }

  std::vector<Blocks> kept(history.size());  // For each visit, until it comes.
  std::set<std::size_t> awaited;
  Blocks total;
  for (std::size_t i = 0; i < history.size(); ++i) {
    awaited.erase(i);
    total -= kept[i];
    for (const Claim& claim : next_users[i]) {
      awaited.insert(claim.visit);
      kept[claim.visit] += claim.count;
      total += claim.count;
    }
    while (total > limits.capacity) {
      const std::size_t farthest = *awaited.rbegin();
      const Blocks evicted = std::min(kept[farthest], total - limits.capacity);
      kept[farthest] -= evicted;
      total -= evicted;
      if (kept[farthest].n == 0) awaited.erase(farthest);
    }
  }
  return kept;
}

}  // namespace reprise
