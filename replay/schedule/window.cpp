#include "replay/schedule/window.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace reprise {

WindowedSchedule::WindowedSchedule(const WindowSettings& window, std::size_t concurrency)
    : window_{window}, least_replies_{std::max<std::size_t>(concurrency, 10)} {}

void WindowedSchedule::stop(Time now, Duration grace) {
  if (status_.stage == Stage::over) return;
  const Time limit = status_.stage == Stage::draining ? *status_.stage_end : Time::max();
  status_.stage = Stage::draining;
  status_.stage_end = std::min(limit, now + grace);
}

std::vector<std::uint64_t> WindowedSchedule::take_ended_scopes() {
  return std::exchange(ended_scopes_, {});
}

void WindowedSchedule::open_window(Time now) {
  status_.stage = Stage::profiling;
  status_.profiling_start = now;
  status_.stage_end.reset();
  if (window_.length) status_.stage_end = now + *window_.length;
}

void WindowedSchedule::follow_window(Time now) {
  const auto time_is_up = [&] { return status_.stage_end && now >= *status_.stage_end; };
  if (status_.stage == Stage::profiling && time_is_up()) stop(*status_.stage_end, window_.grace);
  if (status_.stage == Stage::draining && (status_.in_flight == 0 || time_is_up())) {
    status_.stage = Stage::over;
  }
}

void WindowedSchedule::emit(Send send, std::vector<Send>& out) {
  send.number = sent_++;
  if (!window_.cache_bust) send.cache_scope = 0;
  ++status_.in_flight;
  out.push_back(send);
}

void WindowedSchedule::count_reply(const Send& send, Outcome outcome) {
  --status_.in_flight;
  if (send.phase == Phase::warmup) {
    ++status_.warmup_done;
    return;
  }
  ++replies_;
  if (outcome == Outcome::failed || outcome == Outcome::empty) ++failures_;
  if (!window_.failure_threshold || replies_ < least_replies_) return;
  if (static_cast<double>(failures_) / static_cast<double>(replies_) > *window_.failure_threshold) {
    abort(fmt::format("{} of {} requests failed, more than --failed-request-threshold {:g} allows",
                      failures_, replies_, *window_.failure_threshold));
  }
}

void WindowedSchedule::end_scope(std::uint64_t scope) {
  if (window_.cache_bust) ended_scopes_.push_back(scope);
}

void WindowedSchedule::abort(std::string reason) {
  if (status_.stage == Stage::over) return;
  status_.stage = Stage::over;
  status_.abort_reason = std::move(reason);
}

std::optional<Time> WindowedSchedule::wakeup_or_stage_end(std::optional<Time> own) const {
  if (status_.stage == Stage::over) return std::nullopt;
  if (!sending() || !own) return status_.stage_end;
  return std::min(*own, status_.stage_end.value_or(Time::max()));
}

}  // namespace reprise
