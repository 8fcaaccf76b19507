#include "replay/schedule/arrivals.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <limits>
#include <utility>

#include "base/random.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

struct Arrival {
  std::optional<Duration> at;  // From the window's start. None: when a lane is free.
  std::size_t plan = 0;
  TurnRef turn;
  std::uint64_t play = 0;
  std::uint64_t cache_scope = 0;
  bool ends_scope = false;
};

class ArrivalSchedule final : public WindowedSchedule {
 public:
  // `arrival` is called with 0, 1, 2 and so on, below settings.requests.
  ArrivalSchedule(std::span<const Plan> plans, const ArrivalSettings& settings,
                  const WindowSettings& window, std::function<Arrival(std::size_t)> arrival)
      : WindowedSchedule{window, settings.concurrency.value_or(1)},
        plans_{plans},
        most_lanes_{settings.concurrency.value_or(kUnlimited)},
        unbounded_{settings.rate && !settings.concurrency},
        requests_{settings.requests.value_or(kUnlimited)},
        patience_{window.length ? std::nullopt : std::optional{window.grace}},
        arrival_{std::move(arrival)},
        next_{arrival_(0)} {}

  void advance(Time now, std::vector<Send>& out) override {
    if (status_.stage == Stage::priming) open_window(now);
    follow_window(now);
    while (sending() && next_due() && *next_due() <= now) send_next(out);
    if (!next_ && !last_progress_) last_progress_ = now;
    if (!next_ && (status_.in_flight == 0 || now >= give_up_at().value_or(Time::max())))
      stop(now, {});
    follow_window(now);
  }

  void on_done(Time now, const Send& send, Outcome outcome) override {
    count_reply(send, outcome);
    free_lanes_.push_back({send.lane, now});
    if (last_progress_) last_progress_ = now;
  }

  std::optional<Time> next_wakeup() const override {
    return wakeup_or_stage_end(next_ ? next_due() : give_up_at());
  }

 private:
  static constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

  struct FreeLane {
    std::size_t index;
    Time since;
  };

  std::optional<Time> next_due() const {
    if (!next_ || status_.in_flight >= most_lanes_ || !status_.profiling_start) return std::nullopt;
    if (!next_->at && !free_lanes_.empty()) return free_lanes_.front().since;
    return *status_.profiling_start + next_->at.value_or(Duration{});
  }

  // No window ends such a run, so one lost reply would hold it open.
  std::optional<Time> give_up_at() const {
    if (!patience_ || !last_progress_) return std::nullopt;
    return *last_progress_ + *patience_;
  }

  void send_next(std::vector<Send>& out) {
    if (unbounded_ && status_.in_flight == kMostInFlight) {
      return abort(
          fmt::format("{} requests were unanswered at once; lower --request-rate, or give "
                      "--concurrency to hold requests back",
                      with_commas(kMostInFlight)));
    }
    const Time due = *next_due();
    const std::size_t lane = free_lanes_.empty() ? lanes_++ : free_lanes_.front().index;
    if (!free_lanes_.empty()) free_lanes_.pop_front();
    emit({.lane = lane,
          .play = next_->play,
          .cache_scope = next_->cache_scope,
          .route = next_->at ? next_->play : lane,
          .plan = next_->plan,
          .turn = next_->turn,
          .max_output = plans_[next_->plan].turn(next_->turn).out,
          .due = due},
         out);
    if (next_->ends_scope) end_scope(next_->cache_scope);
    next_.reset();
    if (++taken_ < requests_) next_ = arrival_(taken_);
  }

  std::span<const Plan> plans_;
  std::size_t most_lanes_;
  bool unbounded_;
  std::size_t requests_;
  std::optional<Duration> patience_;
  std::optional<Time> last_progress_;  // From the last send on.
  std::function<Arrival(std::size_t)> arrival_;
  std::optional<Arrival> next_;
  std::size_t taken_ = 0;
  std::size_t lanes_ = 0;
  std::deque<FreeLane> free_lanes_;
};

std::vector<Arrival> recorded_arrivals(std::span<const Plan> plans) {
  std::vector<Arrival> arrivals;
  for (std::size_t p = 0; p < plans.size(); ++p) {
    const auto& conversations = plans[p].conversations;
    // Traces that share blocks must share a marker too.
    const std::uint64_t scope = plans[p].shared_scope.empty() ? p : plans.size();
    for (std::size_t c = 0; c < conversations.size(); ++c) {
      for (std::size_t k = 0; k < conversations[c].turns.size(); ++k) {
        arrivals.push_back({conversations[c].turns[k].start, p, {c, k}, p, scope});
      }
    }
  }
  std::stable_sort(arrivals.begin(), arrivals.end(),
                   [](const Arrival& a, const Arrival& b) { return a.at < b.at; });
  return arrivals;
}

}  // namespace

std::unique_ptr<Schedule> make_recorded_schedule(std::span<const Plan> plans,
                                                 const ArrivalSettings& settings,
                                                 const WindowSettings& window) {
  std::vector<Arrival> all = recorded_arrivals(plans);
  ArrivalSettings bounded = settings;
  bounded.requests = std::min(all.size(), settings.requests.value_or(all.size()));
  return std::make_unique<ArrivalSchedule>(
      plans, bounded, window, [all = std::move(all), speedup = settings.speedup](std::size_t n) {
        Arrival arrival = all[n];
        arrival.at = from_seconds(to_seconds(*arrival.at - *all.front().at) / speedup);
        return arrival;
      });
}

std::unique_ptr<Schedule> make_rate_schedule(std::span<const Plan> plans,
                                             const ArrivalSettings& settings,
                                             const WindowSettings& window) {
  return std::make_unique<ArrivalSchedule>(
      plans, settings, window,
      [plans, rate = settings.rate, random = Random{settings.seed},
       seconds = 0.0](std::size_t n) mutable {
        Arrival arrival{.plan = n % plans.size(), .play = n, .cache_scope = n, .ends_scope = true};
        if (!rate) return arrival;
        arrival.at = from_seconds(seconds);
        seconds += random.exponential(1 / *rate);
        return arrival;
      });
}

}  // namespace reprise
