// Drives a schedule in virtual time, as if the server answered as fast as the recorded one.
#pragma once

#include <functional>
#include <span>

#include "replay/schedule/schedule.hpp"

namespace reprise {

// Ends when the schedule has stopped sending, or `on_send` returns false.
// A turn without a recorded latency takes `unrecorded`, and none takes less than 1 ms.
void drive_at_recorded_speed(std::span<const Plan> plans, Schedule& schedule, Duration unrecorded,
                             const std::function<bool(const Send&)>& on_send);

}  // namespace reprise
