// Evicts the block that was added first, of those that no cached block follows.
#include <algorithm>
#include <set>

#include "replay/engine/cache/policy.hpp"

namespace reprise {
namespace {

class FifoCache {
 public:
  // Where a cached prefix ends.
  struct End {
    std::size_t batch = 0;
    Blocks depth;
  };

  End find(const Visit& visit) const {
    for (std::size_t i = visit.reuses.size(); i-- > 0;) {
      const BlockReuse& reuse = visit.reuses[i];
      // Its blocks were cached after their last use, and can only have been evicted since.
      for (End at{reuse.previous, reuse.end}; at.depth > reuse.begin;) {
        const Batch& batch = batches_[at.batch];
        const Blocks depth = std::min(at.depth, batch.end);
        if (depth > std::max(batch.base.depth, reuse.begin)) return {at.batch, depth};
        at = {batch.base.batch, std::min(at.depth, batch.base.depth)};
      }
    }
    return {};
  }

  // Once per visit, so that a batch has its visit's index.
  void add(End base, Blocks end) {
    batches_.push_back({base, end, {}});
    if (end == base.depth) return;
    size_ += end - base.depth;
    evictable_.insert(batches_.size() - 1);
    if (base.depth.n > 0) batches_[base.batch].branches.insert(base.depth);
  }

  void shrink_to(Blocks capacity) {
    while (size_ > capacity) {
      Batch& oldest = batches_[*evictable_.begin()];
      const Blocks floor = oldest.branches.empty() ? oldest.base.depth : *oldest.branches.rbegin();
      const Blocks count = std::min(oldest.end - floor, size_ - capacity);
      oldest.end -= count;
      size_ -= count;
      if (oldest.end == floor) evictable_.erase(evictable_.begin());
      if (oldest.end > oldest.base.depth || oldest.base.depth.n == 0) continue;
      std::multiset<Blocks>& siblings = batches_[oldest.base.batch].branches;
      siblings.erase(siblings.find(oldest.base.depth));
      evictable_.insert(oldest.base.batch);
    }
  }

 private:
  // What is left of the blocks that one visit added.
  struct Batch {
    End base;
    Blocks end;
    std::multiset<Blocks> branches;  // The depths at which later batches go on from it.
  };

  std::vector<Batch> batches_;
  std::set<std::size_t>
      evictable_;  // Every batch whose last block nothing follows, and maybe more.
  Blocks size_;
};

}  // namespace

std::vector<Blocks> fifo_hits(const CacheHistory& history, const CacheLimits& limits) {
  FifoCache cache;
  std::vector<Blocks> hits;
  hits.reserve(history.size());
  for (const Visit& visit : history) {
    const FifoCache::End found = cache.find(visit);
    hits.push_back(found.depth);
    cache.add(found, visit.blocks);
    cache.shrink_to(limits.capacity);
  }
  return hits;
}

}  // namespace reprise
