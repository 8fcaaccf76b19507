#include "replay/schedule/recorded_speed.hpp"

#include <algorithm>
#include <map>
#include <vector>

namespace reprise {

void drive_at_recorded_speed(std::span<const Plan> plans, Schedule& schedule, Duration unrecorded,
                             const std::function<bool(const Send&)>& on_send) {
  constexpr Duration kLeastLatency = std::chrono::milliseconds{1};  // So that time moves on.
  std::multimap<Time, Send> replies;
  std::vector<Send> sends;
  for (Time now;; sends.clear()) {
    schedule.advance(now, sends);
    for (const Send& send : sends) {
      if (!on_send(send)) return;
      const Duration recorded = plans[send.plan].turn(send.turn).api_time;
      replies.emplace(now + std::max(recorded > Duration{} ? recorded : unrecorded, kLeastLatency),
                      send);
    }
    if (schedule.status().stage >= Stage::draining) return;
    now = std::min(std::max(now, schedule.next_wakeup().value_or(Time::max())),
                   replies.empty() ? Time::max() : replies.begin()->first);
    for (; !replies.empty() && replies.begin()->first <= now; replies.erase(replies.begin())) {
      schedule.on_done(now, replies.begin()->second, Outcome::ok);
    }
  }
}

}  // namespace reprise
