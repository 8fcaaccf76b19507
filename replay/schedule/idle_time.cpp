#include "replay/schedule/idle_time.hpp"

#include <algorithm>
#include <utility>

namespace reprise {

IdleTime::IdleTime(std::span<const Plan> plans) {
  for (const Plan& plan : plans) {
    std::vector<std::pair<Duration, Duration>> requests;
    for (const Conversation& conversation : plan.conversations) {
      for (const Turn& turn : conversation.turns) {
        requests.emplace_back(turn.start, turn.start + turn.api_time);
      }
    }
    std::sort(requests.begin(), requests.end());
    Duration reached = requests.front().first;
    for (const auto& [start, end] : requests) {
      if (start > reached) pauses_.push_back(start - std::exchange(reached, start));
      if (end > reached) busy_ += to_seconds(end - std::exchange(reached, end));
    }
  }
}

double IdleTime::idle(Duration cap) const {
  double seconds = 0;
  for (const Duration pause : pauses_) seconds += to_seconds(std::min(pause, cap));
  return seconds;
}

}  // namespace reprise
