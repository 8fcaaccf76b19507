// Finds the turns that spawn and join a child, without looking at every turn.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include "traces/planner/chains.hpp"

namespace reprise {

// A file need not be in time order. Running extremes are, so they narrow each search by bisection.
class TurnFinder {
 public:
  explicit TurnFinder(const std::vector<Placed>& turns)
      : turns_{&turns}, most_until_{turns}, least_from_{turns} {
    for (std::size_t k = 1; k < turns.size(); ++k) {
      most_until_[k].index = std::max(turns[k].index, most_until_[k - 1].index);
      most_until_[k].t = std::max(turns[k].t, most_until_[k - 1].t);
      const std::size_t back = turns.size() - 1 - k;
      least_from_[back].index = std::min(turns[back].index, least_from_[back + 1].index);
      least_from_[back].t = std::min(turns[back].t, least_from_[back + 1].t);
    }
  }

  // The last turn that precedes entry `index` and starts by `time`.
  std::optional<std::size_t> last_before(std::size_t index, double time) const {
    const auto fits = [&](const Placed& turn) { return turn.index < index && turn.t <= time; };
    for (std::size_t k = leading(least_from_, fits); k-- > 0;) {
      if (fits((*turns_)[k])) return k;
    }
    return std::nullopt;
  }

  // Of the turns after `spawn` that follow entry `index` and start at `time` or later, the first in
  // the file.
  std::optional<std::size_t> first_after(std::size_t spawn, std::size_t index, double time) const {
    const std::vector<Placed>& turns = *turns_;
    const auto early = [&](const Placed& turn) {
      return turn.index <= index || turn.t + kTimeSlack < time;
    };
    std::optional<std::size_t> join;
    for (std::size_t k = std::max(spawn + 1, leading(most_until_, early)); k < turns.size(); ++k) {
      if (join && turns[*join].index < least_from_[k].index) break;
      if (!early(turns[k]) && (!join || turns[k].index < turns[*join].index)) join = k;
    }
    return join;
  }

 private:
  template <class Holds>
  static std::size_t leading(const std::vector<Placed>& extremes, Holds holds) {
    return std::partition_point(extremes.begin(), extremes.end(), holds) - extremes.begin();
  }

  const std::vector<Placed>* turns_;
  std::vector<Placed> most_until_;
  std::vector<Placed> least_from_;
};

}  // namespace reprise
