// A set of block ids, kept as ranges.
#pragma once

#include <algorithm>
#include <iterator>
#include <map>

#include "traces/block_ids.hpp"

namespace reprise {

class IdSet {
 public:
  // Returns how many leading ids were in the set already: what an unlimited cache would hit.
  Blocks add(const BlockIds& ids) {
    Blocks hits;
    bool leading = true;
    for (const BlockIds::Run run : ids.runs()) {
      const std::int64_t known = add(run);
      if (leading) hits.n += known;
      leading = leading && known == run.count;
    }
    return hits;
  }

  bool has_any_of(const BlockIds& ids) const {
    return std::any_of(ids.runs().begin(), ids.runs().end(), [this](BlockIds::Run run) {
      const auto after = ends_.lower_bound(run.first + run.count);
      return after != ends_.begin() && std::prev(after)->second > run.first;
    });
  }

 private:
  std::int64_t add(BlockIds::Run run) {
    const BlockId end = run.first + run.count;
    auto range = ends_.upper_bound(run.first);
    if (range != ends_.begin() && std::prev(range)->second >= run.first) {
      --range;
    } else {
      range = ends_.emplace_hint(range, run.first, run.first);
    }
    if (range->second >= end) return run.count;

    const std::int64_t known = range->second - run.first;
    range->second = end;
    for (auto next = std::next(range); next != ends_.end() && next->first <= end;) {
      range->second = std::max(end, next->second);
      next = ends_.erase(next);
    }
    return known;
  }

  std::map<BlockId, BlockId> ends_;  // First id -> one past the last. No two ranges touch.
};

}  // namespace reprise
