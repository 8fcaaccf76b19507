// The earliest of a fixed number of times, each of which changes often.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "base/units.hpp"

namespace reprise {

class Tournament {
 public:
  using Entry = std::pair<Time, std::size_t>;

  // All begin at Time::max().
  explicit Tournament(std::size_t size = 1) : tree_(2 * size, {Time::max(), 0}) {}

  // Of equal times, that with the lowest index.
  const Entry& earliest() const { return tree_[1]; }

  void set(std::size_t index, Time time) {
    std::size_t node = tree_.size() / 2 + index;
    tree_[node] = {time, index};
    for (; node > 1; node /= 2) tree_[node / 2] = std::min(tree_[node], tree_[node ^ 1]);
  }

 private:
  std::vector<Entry> tree_;  // Node n holds the earlier of 2n and 2n + 1.
};

}  // namespace reprise
