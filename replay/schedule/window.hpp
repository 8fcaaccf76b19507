// What all schedules share: numbering, the profiling window, its drain and the failure limit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "replay/schedule/schedule.hpp"

namespace reprise {

struct WindowSettings {
  std::optional<Duration> length;  // None: until the schedule has nothing left to send.
  // For replies after the window. Without one: for each next reply, once all requests have left.
  Duration grace = std::chrono::seconds{30};
  std::optional<double> failure_threshold;  // Share of profiling requests.
  bool cache_bust = true;                   // Without it, all requests are in one cache scope.
};

class WindowedSchedule : public Schedule {
 public:
  void stop(Time now, Duration grace) override;
  const ScheduleStatus& status() const override { return status_; }
  std::vector<std::uint64_t> take_ended_scopes() override;

 protected:
  WindowedSchedule(const WindowSettings& window, std::size_t concurrency);

  bool sending() const { return status_.stage < Stage::draining; }
  void open_window(Time now);
  // Moves on to the drain and past it, as the time and the requests in flight say.
  void follow_window(Time now);
  void emit(Send send, std::vector<Send>& out);
  void count_reply(const Send& send, Outcome outcome);
  void abort(std::string reason);
  void end_scope(std::uint64_t scope);

  // The earlier of `own` and the end of the stage.
  std::optional<Time> wakeup_or_stage_end(std::optional<Time> own) const;

  ScheduleStatus status_;

 private:
  WindowSettings window_;
  std::size_t least_replies_;  // Before which the failure limit does not apply.
  std::uint64_t sent_ = 0;
  std::size_t replies_ = 0;
  std::size_t failures_ = 0;
  std::vector<std::uint64_t> ended_scopes_;
};

}  // namespace reprise
