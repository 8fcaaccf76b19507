// Puts the kernel's receive timestamps, which are on the wall clock, on the run's steady clock.
#pragma once

#include <optional>

#include "base/units.hpp"

namespace reprise {

// In each call, `wall` is the wall clock, read just before `now`.
class ArrivalClock {
 public:
  ArrivalClock(Duration wall, Time now) : offset_{wall - now.time_since_epoch()}, since_{now} {}

  // Gives `now` without a stamp, and for one that may date from before a step of the wall clock.
  Time arrival(std::optional<Duration> stamp, Duration wall, Time now) {
    // NTP slews both clocks alike, so only a step moves one against the other.
    constexpr Duration kLeastStep = std::chrono::microseconds{100};
    const Duration offset = wall - now.time_since_epoch();
    if (std::chrono::abs(offset - offset_) >= kLeastStep) *this = {wall, now};
    const Time at = stamp ? Time{*stamp - offset} : now;
    return at < since_ || at > now ? now : at;
  }

 private:
  Duration offset_;
  Time since_;
};

}  // namespace reprise
