#include "replay/engine/cache/history.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace reprise {
namespace {

// The LRU order is each visit's blocks that no later one used, newest visit first. This Fenwick
// tree holds their numbers.
class BlocksByVisit {
 public:
  explicit BlocksByVisit(std::size_t visits) : sums_(visits + 1) {}

  void add(std::size_t visit, Blocks count) {
    for (std::size_t i = visit; i > 0; i &= i - 1) sums_[i] += count;
  }

  Blocks after(std::size_t visit) const {
    Blocks sum;
    for (std::size_t i = visit + 1; i < sums_.size(); i += i & (~i + 1)) sum += sums_[i];
    return sum;
  }

 private:
  std::vector<Blocks> sums_;
};

// Blocks that are held come before all others, however long ago they were looked up.
void rank_reuses(const LookupLog& log, CacheHistory& history) {
  const auto holds = [&](std::size_t visit) { return log.lookups()[history[visit].lookup].holds; };
  BlocksByVisit owned{history.size()};
  Blocks held;
  const auto add = [&](std::size_t visit, Blocks count) {
    if (!holds(visit)) return owned.add(visit, count);
    held += count;
  };
  for (std::size_t i = 0; i < history.size(); ++i) {
    // A reuse starts at the first block that its previous visit still owns.
    for (BlockReuse& reuse : history[i].reuses)
      reuse.ahead = holds(reuse.previous) ? reuse.begin : held + owned.after(reuse.previous);
    for (const BlockReuse& reuse : history[i].reuses) add(reuse.previous, reuse.begin - reuse.end);
    add(i, history[i].blocks);
  }
}

void find_reuses(const LookupLog& log, CacheHistory& history) {
  constexpr std::size_t kUnused = std::numeric_limits<std::size_t>::max();
  const PrefixTree& tree = log.tree();
  std::vector<std::size_t> last_user(tree.id_limit(), kUnused);
  for (std::size_t i = 0; i < history.size(); ++i) {
    std::vector<BlockReuse>& reuses = history[i].reuses;
    for (auto id = log.lookups()[history[i].lookup].node; id != PrefixTree::kRoot;
         id = tree[id].parent) {
      const std::size_t previous = std::exchange(last_user[id], i);
      if (previous == kUnused) continue;
      if (reuses.empty() || reuses.back().previous != previous) {
        reuses.push_back({.previous = previous, .end = tree[id].end});
      }
      reuses.back().begin = tree[id].begin;
    }
    std::reverse(reuses.begin(), reuses.end());
  }
}

}  // namespace

std::vector<CacheHistory> trace_histories(const LookupLog& log,
                                          std::span<const std::size_t> worker_of) {
  std::vector<CacheHistory> histories(1);
  for (std::size_t i = 0; i < worker_of.size(); ++i) {
    const Lookup& lookup = log.lookups()[i];
    histories.resize(std::max(histories.size(), worker_of[i] + 1));
    histories[worker_of[i]].push_back({i, lookup.at, lookup.blocks, lookup.counted, {}});
  }
  for (CacheHistory& history : histories) {
    find_reuses(log, history);
    rank_reuses(log, history);
  }
  return histories;
}

}  // namespace reprise
