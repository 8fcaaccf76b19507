#include "replay/run/live/loop_watch.hpp"

#include <algorithm>
#include <ctime>

#include "base/percentile.hpp"

namespace reprise {
namespace {

Duration thread_cpu_time() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds{used.tv_sec} + Duration{used.tv_nsec};
}

}  // namespace

LoopWatch::LoopWatch(IoContext& loop)
    : loop_{&loop}, timer_{loop, [this] {
                             lags_.push_back(to_seconds(loop_->now() - due_));
                             set_timer();
                           }} {}

void LoopWatch::start() {
  started_ = loop_->now();
  cpu_at_start_ = thread_cpu_time();
  set_timer();
}

void LoopWatch::set_timer() {
  due_ = loop_->now() + std::chrono::milliseconds{50};
  timer_.fire_by(due_);
}

ClientLoad LoopWatch::load() {
  if (lags_.empty()) return {};
  std::sort(lags_.begin(), lags_.end());
  return {.busiest_thread_cpu =
              to_seconds(thread_cpu_time() - cpu_at_start_) / to_seconds(loop_->now() - started_),
          .loop_lag_p99 = from_seconds(percentile(lags_, 0.99)),
          .loop_lag_max = from_seconds(lags_.back())};
}

}  // namespace reprise
