// Schedules in which requests do not depend on each other. They have no warmup.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "replay/schedule/window.hpp"

namespace reprise {

// Poisson arrivals without a concurrency are given up at this many requests in flight, each of
// which takes memory.
inline constexpr std::size_t kMostInFlight = 100'000;

struct ArrivalSettings {
  // Most requests in flight. One that must wait keeps its due time, so the wait is measured.
  std::optional<std::size_t> concurrency;
  std::optional<std::size_t> requests;  // Stop after so many.
  // Poisson arrivals per second; infinity is all at once. None: a closed loop.
  std::optional<double> rate;
  double speedup = 1;  // Of recorded times.
  std::uint64_t seed = 42;
};

// Every turn of every plan, once, at its recorded time. `plans` must outlive the schedule.
std::unique_ptr<Schedule> make_recorded_schedule(std::span<const Plan> plans,
                                                 const ArrivalSettings& settings,
                                                 const WindowSettings& window);

// The first turn of one plan after another, each time under a new cache-bust marker.
std::unique_ptr<Schedule> make_rate_schedule(std::span<const Plan> plans,
                                             const ArrivalSettings& settings,
                                             const WindowSettings& window);

}  // namespace reprise
