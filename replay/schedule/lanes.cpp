#include "replay/schedule/lanes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

namespace reprise {
namespace {

constexpr Pace kWarmupPace{.no_waits = true};

class LaneSchedule final : public WindowedSchedule {
 public:
  LaneSchedule(std::span<const Plan> plans, const LaneSettings& settings,
               const WindowSettings& window)
      : WindowedSchedule{window, settings.lanes}, plans_{plans}, settings_{settings} {
    lanes_.reserve(settings.lanes);
    for (std::size_t index = 0; index < settings.lanes; ++index) {
      const Plan& plan = plan_of(plays_);
      const double draw = start_draw(settings.seed, plan.trace_id, index);
      lanes_.push_back({.play = Play{plan, start_point(plan, settings.start, draw)},
                        .play_number = plays_++,
                        .warmup_left = settings.warmup_per_lane});
      add_primers(index);
    }
    // The next to leave, which has the longest lead, is at the back.
    std::stable_sort(primers_.begin(), primers_.end(),
                     [](const Primer& a, const Primer& b) { return a.lead > b.lead; });
    std::reverse(primers_.begin(), primers_.end());
    warmup_left_ = settings.lanes * settings.warmup_per_lane;
    status_.warmup_total = primers_.size() + warmup_left_;
  }

  void advance(Time now, std::vector<Send>& out) override {
    if (status_.stage == Stage::priming) prime(now, out);
    if (status_.stage == Stage::warmup) warm_up(now, out);
    follow_window(now);
    if (status_.stage != Stage::profiling) return;
    run_due_lanes(now, out);
    while (cap_system_idleness(now)) run_due_lanes(now, out);
  }

  void on_done(Time now, const Send& send, Outcome outcome) override {
    const Stage stage = status_.stage;
    count_reply(send, outcome);
    if (!sending()) return;
    last_reply_ = std::max(last_reply_, now);
    if (send.phase == Phase::warmup && send.turn.conversation == 0 && outcome != Outcome::ok &&
        outcome != Outcome::empty) {
      return abort(fmt::format("a warmup request of {} failed", plans_[send.plan].trace_id));
    }
    Lane& lane = lanes_[send.lane];
    if (stage == Stage::priming) return lane.play.on_primed(now, send.turn);
    lane.play.on_done(now, send.turn, stage == Stage::profiling && outcome == Outcome::overflow);
    lane.idle_since = now;
    lane.idle_capped = false;
    // Once warmup has sent its last request, an empty lane waits for the window.
    if (lane.play.ended() && (stage == Stage::profiling || warmup_left_ > 0)) recycle(lane, now);
    wake_at(send.lane, now);
  }

  std::optional<Time> next_wakeup() const override {
    std::optional<Time> own;
    if (!primers_.empty()) {
      own = primer_due(primers_.back());
    } else if (!agenda_.empty()) {
      own = agenda_.begin()->first;
    }
    return wakeup_or_stage_end(own);
  }

 private:
  struct Lane {
    Play play;
    std::uint64_t play_number = 0;  // Also the position of the shared cursor that drew it.
    std::size_t warmup_left = 0;
    Time idle_since;
    bool idle_capped = false;
    std::optional<Time> wakeup;  // Its entry in agenda_.
  };

  struct Primer {
    std::size_t lane;
    TurnRef turn;
    Duration lead;
  };

  const Plan& plan_of(std::uint64_t play) const { return plans_[play % plans_.size()]; }

  // Traces that share blocks must share a marker too: one for each pass over the corpus.
  std::uint64_t cache_scope(std::uint64_t play) const {
    return plan_of(play).shared_scope.empty() ? play : ~(play / plans_.size());
  }

  void add_primers(std::size_t lane) {
    const Play& play = lanes_[lane].play;
    const Duration longest =
        settings_.pace.no_waits ? Duration{} : settings_.system_idle_cap.value_or(Duration::max());
    for (const TurnRef turn : play.primers()) {
      primers_.push_back({lane, turn, std::min(play.lead(turn), longest)});
    }
  }

  Time primer_due(const Primer& primer) const { return *primed_at_ - primer.lead; }

  void send(std::size_t lane, const Play::Ready& ready, std::vector<Send>& out) {
    const std::uint64_t play = lanes_[lane].play_number;
    const bool measured = status_.stage == Stage::profiling;
    emit({.lane = lane,
          .play = play,
          .cache_scope = cache_scope(play),
          .route = lane,
          .plan = play % plans_.size(),
          .turn = ready.turn,
          .phase = measured ? Phase::profiling : Phase::warmup,
          .max_output = measured ? plan_of(play).turn(ready.turn).out : Tokens{1},
          .due = ready.due,
          .idle = ready.idle},
         out);
  }

  void prime(Time now, std::vector<Send>& out) {
    if (!primed_at_) primed_at_ = now + (primers_.empty() ? Duration{} : primers_.back().lead);
    for (; !primers_.empty() && primer_due(primers_.back()) <= now; primers_.pop_back()) {
      send(primers_.back().lane, {primers_.back().turn, primer_due(primers_.back())}, out);
    }
    if (!primers_.empty() || status_.in_flight > 0) return;
    status_.stage = Stage::warmup;
    for (std::size_t index = 0; index < lanes_.size(); ++index) {
      lanes_[index].play.resume(now, {}, kWarmupPace);
      wake_at(index, now);
    }
  }

  void warm_up(Time now, std::vector<Send>& out) {
    run_due_lanes(now, out);
    if (warmup_left_ > 0) return;
    if (status_.in_flight == 0) return hand_over(now);
    if (!settings_.warmup_grace) return;
    if (!status_.stage_end) status_.stage_end = now + *settings_.warmup_grace;
    if (now < *status_.stage_end) return;
    abort(fmt::format("{} warmup requests were still unanswered after --warmup-grace-period {:g}",
                      status_.in_flight, to_seconds(*settings_.warmup_grace)));
  }

  void hand_over(Time now) {
    open_window(now);
    Duration least = Duration::max();
    for (Lane& lane : lanes_) {
      if (lane.play.ended()) recycle(lane, now);
      least = std::min(least, lane.play.least_offset());
    }
    last_reply_ = now;
    for (std::size_t index = 0; index < lanes_.size(); ++index) {
      Lane& lane = lanes_[index];
      lane.play.resume(now, least, settings_.pace);
      lane.idle_since = now + stagger_of(index);
      wake_at(index, now);
    }
  }

  // How much later than the idle cap after the window's start a lane is first released.
  Duration stagger_of(std::size_t lane) const {
    if (!settings_.stagger || !settings_.play_idle_cap) return {};
    const double share = static_cast<double>(lane) / static_cast<double>(lanes_.size());
    return from_seconds(share * to_seconds(*settings_.stagger)) - *settings_.play_idle_cap;
  }

  void recycle(Lane& lane, Time now) {
    if (cache_scope(lane.play_number) == lane.play_number) end_scope(lane.play_number);
    lane.play_number = plays_++;
    const Pace pace = status_.stage == Stage::profiling ? settings_.pace : kWarmupPace;
    lane.play = Play{plan_of(lane.play_number), now, pace};
  }

  void run_due_lanes(Time now, std::vector<Send>& out) {
    while (!agenda_.empty() && agenda_.begin()->first <= now) {
      const std::size_t index = agenda_.begin()->second;
      if (status_.stage == Stage::profiling) {
        run_lane(index, now, out);
        wake_at(index, next_event(lanes_[index]));
      } else {
        spend_warmup(index, now, out);
        wake_at(index, std::nullopt);
      }
    }
  }

  void spend_warmup(std::size_t index, Time now, std::vector<Send>& out) {
    Lane& lane = lanes_[index];
    lane.play.fire_timers(now);
    for (; lane.warmup_left > 0; --lane.warmup_left, --warmup_left_) {
      const auto ready = lane.play.take(now);
      if (!ready) return;
      send(index, *ready, out);
    }
  }

  void run_lane(std::size_t index, Time now, std::vector<Send>& out) {
    Lane& lane = lanes_[index];
    while (true) {
      const bool unblocked = lane.play.fire_timers(now);
      while (const auto ready = lane.play.take(now)) send(index, *ready, out);
      const auto cap = idle_cap_time(lane);
      if (!cap || now < *cap) return;
      // The cap applies once, and again each time a barrier holds the turn that it brought on.
      if (lane.idle_capped && !unblocked) return;
      const Time from = lane.idle_capped ? now : *cap;
      lane.idle_capped = true;
      lane.play.hasten_timers(*lane.play.next_timer() - from);
    }
  }

  std::optional<Time> idle_cap_time(const Lane& lane) const {
    if (!settings_.play_idle_cap || lane.play.in_flight() > 0) return std::nullopt;
    return lane.idle_since + *settings_.play_idle_cap;
  }

  std::optional<Time> next_event(const Lane& lane) const {
    const auto timer = lane.play.next_timer();
    const auto cap = idle_cap_time(lane);
    return cap && !lane.idle_capped ? std::min(*cap, *timer) : timer;
  }

  // Returns whether a timer is now due.
  bool cap_system_idleness(Time now) {
    if (!settings_.system_idle_cap || status_.in_flight > 0) return false;
    Time earliest = Time::max();
    for (const Lane& lane : lanes_) earliest = std::min(earliest, *lane.play.next_timer());
    const Time limit = std::max(now, last_reply_ + *settings_.system_idle_cap);
    if (earliest <= limit) return false;
    for (std::size_t index = 0; index < lanes_.size(); ++index) {
      lanes_[index].play.hasten_timers(earliest - limit);
      wake_at(index, next_event(lanes_[index]));
    }
    return limit == now;
  }

  void wake_at(std::size_t index, std::optional<Time> time) {
    std::optional<Time>& wakeup = lanes_[index].wakeup;
    if (wakeup) agenda_.erase({*wakeup, index});
    wakeup = time;
    if (wakeup) agenda_.emplace(*wakeup, index);
  }

  std::span<const Plan> plans_;
  LaneSettings settings_;
  std::vector<Lane> lanes_;  // In the window, a lane with nothing in flight has a timer.
  std::set<std::pair<Time, std::size_t>> agenda_;
  std::vector<Primer> primers_;
  std::optional<Time> primed_at_;  // When a primer without any lead leaves.
  std::size_t warmup_left_ = 0;
  std::uint64_t plays_ = 0;
  Time last_reply_;
};

}  // namespace

std::unique_ptr<Schedule> make_lane_schedule(std::span<const Plan> plans,
                                             const LaneSettings& settings,
                                             const WindowSettings& window) {
  return std::make_unique<LaneSchedule>(plans, settings, window);
}

}  // namespace reprise
