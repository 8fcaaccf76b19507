// The AgentX replay: lanes that each play one trace after another, after priming and warmup.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "replay/schedule/play.hpp"
#include "replay/schedule/start_point.hpp"
#include "replay/schedule/window.hpp"

namespace reprise {

struct LaneSettings {
  std::size_t lanes = 1;
  std::uint64_t seed = 42;
  StartRange start;
  std::size_t warmup_per_lane = 0;  // Beyond the primers.
  std::optional<Duration> warmup_grace;
  std::optional<Duration> system_idle_cap = std::chrono::seconds{10};
  std::optional<Duration> play_idle_cap;
  Pace pace;
  // The idle cap first releases the lanes one by one over this time from the window's start.
  // Without it, all that are still waiting go at once, as in the reference harness.
  std::optional<Duration> stagger{};
};

// `plans` must outlive the schedule.
std::unique_ptr<Schedule> make_lane_schedule(std::span<const Plan> plans,
                                             const LaneSettings& settings,
                                             const WindowSettings& window);

}  // namespace reprise
