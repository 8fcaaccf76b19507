// How much of their recorded time the agents of a corpus have nothing in flight.
#pragma once

#include <span>
#include <vector>

#include "traces/plan.hpp"

namespace reprise {

// Sums are in seconds, since those of a large corpus overflow a Duration.
class IdleTime {
 public:
  explicit IdleTime(std::span<const Plan> plans);

  double busy() const { return busy_; }
  // With each pause cut to `cap`.
  double idle(Duration cap = Duration::max()) const;

 private:
  double busy_ = 0;
  std::vector<Duration> pauses_;
};

}  // namespace reprise
