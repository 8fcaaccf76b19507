// The chains that forked from one request, of which the best may continue that request's chain.
#pragma once

#include <cstddef>
#include <optional>
#include <set>

#include "traces/planner/chains.hpp"

namespace reprise {

class ForkSet {
 public:
  struct Fork {
    Placed first;  // Of its requests.
    std::size_t chain = 0;
  };

  void insert(const Fork& fork);
  void erase(const Fork& fork);
  void merge(ForkSet other);

  // Removes and returns the fork that starts after `tip` has ended and shares most with it; of
  // those, the earliest. Forks that start sooner are dropped: every later tip ends later still.
  std::optional<std::size_t> take_continuation(const Placed& tip);

 private:
  struct ByTime {
    bool operator()(const Fork& a, const Fork& b) const;
  };
  struct ByIds {
    bool operator()(const Fork& a, const Fork& b) const;
  };

  std::set<Fork, ByTime> by_time_;
  std::set<Fork, ByIds> by_ids_;
};

}  // namespace reprise
