#include "replay/engine/calibration.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "base/least_squares.hpp"

namespace reprise {
namespace {

// Enough steps to average out the jitter of single events.
constexpr double kStepsPerPeriod = 16;
// Under a standing queue some prefill is always under way. A period then ends at a first token,
// after so many prefills or chunks that the chunk which spills into the next one is a small error.
constexpr int kPrefillsPerPeriod = 16;
// Of one step's tokens to the client, from the first to the last.
constexpr Duration kLongestDelivery = std::chrono::milliseconds{10};
// Seconds. A stall of this length is as uncertain as a step of it, and longer ones far more so.
constexpr double kStallDoubt = 0.1;
// A profile with a higher one cannot be read back.
constexpr double kDearestCost = 1e5;

// The requests that are decoding on the slowest rank, at times that only move forward.
class DecodingBatch {
 public:
  explicit DecodingBatch(const std::vector<SeenRequest>& requests) {
    for (const SeenRequest& request : requests) {
      const auto context = static_cast<double>(2 * request.prompt.n + request.output.n) / 2;
      changes_.push_back({request.first_token, 1, context, request.rank});
      changes_.push_back({last_token_of(request), -1, -context, request.rank});
      ranks_.resize(std::max(ranks_.size(), request.rank + 1));
    }
    std::sort(changes_.begin(), changes_.end(),
              [](const Change& a, const Change& b) { return a.at > b.at; });
  }

  void move_to(Time now) {
    for (; !changes_.empty() && changes_.back().at <= now; changes_.pop_back()) {
      const Change& change = changes_.back();
      ranks_[change.rank].first += change.context;
      ranks_[change.rank].second += change.size;
      std::tie(context, size) = std::ranges::max(ranks_);
    }
  }

  double size = 0;
  double context = 0;

 private:
  struct Change {
    Time at;
    double size;
    double context;
    std::size_t rank;
  };
  std::vector<std::pair<double, double>> ranks_;  // Context and size.
  std::vector<Change> changes_;                   // The next is at the back.
};

// Walks through a run. The events of the request that will decode longest mark the steps.
class PeriodCutter {
 public:
  PeriodCutter(std::vector<SeenRequest> requests, EngineProfile profile, double share)
      : requests_{std::move(requests)},
        profile_{std::move(profile)},
        share_{share},
        batch_{requests_} {
    std::sort(requests_.begin(), requests_.end(), [](const SeenRequest& a, const SeenRequest& b) {
      return a.first_token < b.first_token;
    });
    for (const SeenRequest& request : requests_) {
      arrivals_.emplace_back(request.start, request.prompt);
      one_by_one_ &=
          request.rank == 0 && (profile_.kv_slots == 0 || request.overheads.stall_seconds == 0);
    }
    std::sort(arrivals_.begin(), arrivals_.end());
  }

  std::vector<BusyPeriod> cut() {
    while (prefilled_ < requests_.size() || now_ < lead_end_) {
      if (now_ < lead_end_) {
        const double steps = decode_step();
        pass(lead_at_, steps);
      } else if (arrived_ > prefilled_) {
        pass(end_of_prefill_step(), 0);
      } else {
        wake_up();
      }
    }
    close();
    return std::move(periods_);
  }

 private:
  // Only on an idle server does the delay before the queue show.
  void wake_up() {
    close();
    now_ = arrivals_[arrived_].first;
    open_.work.requests = 1;
    open_.work.request_tokens = static_cast<double>(arrivals_[arrived_++].second.n);
  }

  // The first tokens of one step reach the client one after another, a little apart.
  Time end_of_prefill_step() const {
    const Time first = requests_[prefilled_].first_token;
    const Time latest = first + std::min(kLongestDelivery, (first - now_) / 20);
    std::size_t last = prefilled_;
    while (last + 1 < requests_.size() && requests_[last + 1].first_token <= latest) ++last;
    return requests_[last].first_token;
  }

  // Up to the lead's next event. Returns how many steps that is.
  double decode_step() {
    Duration gap{};
    while (lead_at_ <= now_)
      lead_at_ += gap = std::chrono::microseconds{lead_->gaps_us[lead_gap_++]};
    // A new lead starts within a gap, and events may come together.
    double events = to_seconds(lead_at_ - now_) / to_seconds(gap);
    for (; lead_gap_ < lead_->gaps_us.size() && lead_->gaps_us[lead_gap_] == 0; ++lead_gap_)
      ++events;
    // An event may carry the tokens of several steps, and llama.cpp sends each of a step's apart.
    const double steps = events * static_cast<double>(lead_->output.n - 1) /
                         profile_.acceptance_length / static_cast<double>(lead_->gaps_us.size());
    batch_.move_to(now_ + (lead_at_ - now_) / 2);
    const double batch = 1 + (std::max(batch_.size, 1.0) - 1) * share_;
    Work step{.steps = 1};
    step.add_decode(batch, batch_.context * batch / std::max(batch_.size, 1.0),
                    profile_.draft_length);
    add_work(open_.work, step, steps);
    return steps;
  }

  void pass(Time until, double decode_steps) {
    open_.seconds += to_seconds(until - now_);
    now_ = until;
    while (arrived_ < arrivals_.size() && arrivals_[arrived_].first <= now_) ++arrived_;
    const Tokens threshold = profile_.long_prefill_token_threshold;
    // Prompts that share steps take many small ones, which only a decoding request shows.
    open_.unclear |= threshold.n > 0 && decode_steps == 0 && arrived_ > prefilled_ + 1;
    if (arrived_ > prefilled_) steps_with_queue_ += decode_steps;
    Tokens computed;
    double slices = 0;  // Beside a decoding request, a prompt takes a step for each.
    for (; prefilled_ < requests_.size() && requests_[prefilled_].first_token <= now_;
         ++prefilled_) {
      const SeenRequest& request = requests_[prefilled_];
      Work prefill;
      prefill.add_prefill(request.cached, request.prompt - request.cached);
      add_work(open_.work, prefill, share_);
      computed += request.prompt - request.cached;
      open_.stall_seconds += share_ * request.overheads.stall_seconds;
      open_.unclear |= request.overheads.loaded().n > 0 || (prefills_ > 0 && request.rank != rank_);
      rank_ = request.rank;
      ++prefills_;
      if (threshold.n > 0)
        slices +=
            static_cast<double>(covering_blocks(request.prompt - request.cached, threshold).n);
      latest_served_ = std::max(latest_served_, request.start);
      consider_as_lead(request);
    }
    const double chunks =
        std::max(static_cast<double>(covering_blocks(computed, profile_.max_num_batched_tokens).n),
                 std::min(slices, steps_with_queue_));
    const double mixed = std::min(chunks, steps_with_queue_);
    open_.work.prefill_steps += chunks * share_;
    open_.work.mixed_steps += mixed * share_;
    // No token marked the steps that only prefilled.
    if (decode_steps == 0) open_.work.steps += std::max(1.0, chunks - mixed);
    steps_with_queue_ -= mixed;
    if (arrived_ == prefilled_) {
      steps_with_queue_ = 0;
      if (prefills_ > 0 || open_.work.steps >= kStepsPerPeriod) close();
    } else if (computed.n > 0 && one_by_one_) {
      // A prompt that another overtook may be far along.
      const bool in_order = arrivals_[prefilled_].first > latest_served_;
      if (prefills_ >= kPrefillsPerPeriod ||
          (in_order && open_.work.prefill_steps >= kPrefillsPerPeriod)) {
        close();
      }
    }
  }

  void consider_as_lead(const SeenRequest& request) {
    const Time end = last_token_of(request);
    if (end <= lead_end_) return;
    lead_ = &request;
    lead_gap_ = 0;
    lead_at_ = request.first_token;
    lead_end_ = end;
  }

  void close() {
    if (open_.seconds > 0) periods_.push_back(open_);
    open_ = {};
    prefills_ = 0;
  }

  std::vector<SeenRequest> requests_;  // By first token.
  std::vector<std::pair<Time, Tokens>> arrivals_;
  EngineProfile profile_;
  double share_;
  // If not, waiting requests take time too, and only an empty queue can end a period.
  bool one_by_one_ = profile_.long_prefill_token_threshold.n == 0;
  DecodingBatch batch_;
  Time now_ = Time::min();
  std::size_t arrived_ = 0;
  std::size_t prefilled_ = 0;
  Time latest_served_ = Time::min();  // The latest start of those.
  double steps_with_queue_ = 0;  // That decoded while a prompt was due, and no chunk claims yet.

  const SeenRequest* lead_ = nullptr;
  std::size_t lead_gap_ = 0;
  Time lead_at_;
  Time lead_end_ = Time::min();

  BusyPeriod open_;
  int prefills_ = 0;
  std::size_t rank_ = 0;  // Of the last of them.
  std::vector<BusyPeriod> periods_;
};

constexpr std::size_t kTermCount = std::size(kCostTerms);
using TermValues = std::array<double, kTermCount>;

double to_four_digits(double value) {
  if (value < 1e-6) return 0;
  const double scale = std::pow(10, std::max(0.0, 3 - std::floor(std::log10(value))));
  return std::min(std::round(value * scale) / scale, kDearestCost);
}

// With each period weighted by the inverse of its expected length, the fit keeps the total busy
// time, and so the throughput.
EngineProfile fit_keeping_total(std::vector<BusyPeriod> periods, EngineProfile profile) {
  for (int round = 0; round < 8; ++round) {
    for (BusyPeriod& period : periods) {
      const double length = std::max({seconds_of(period.work, profile), period.seconds / 10, 1e-6});
      period.weight = 1 / (length + period.stall_seconds * period.stall_seconds / kStallDoubt);
    }
    profile = least_squares(periods, profile);
  }
  return profile;
}

}  // namespace

Time last_token_of(const SeenRequest& request) {
  return request.first_token + std::chrono::microseconds{std::accumulate(
                                   request.gaps_us.begin(), request.gaps_us.end(), std::int64_t{})};
}

void add_work(Work& sum, const Work& work, double times) {
  for (const CostTerm& term : kCostTerms) sum.*term.amount += times * work.*term.amount;
}

EngineProfile least_squares(std::span<const BusyPeriod> periods, EngineProfile profile) {
  constexpr int kSweeps = 5000;
  LeastSquares<kTermCount> equations;
  TermValues values{};
  for (const BusyPeriod& period : periods) {
    for (std::size_t i = 0; i < kTermCount; ++i)
      values[i] = period.work.*kCostTerms[i].amount * kCostTerms[i].unit_seconds;
    equations.add(values, period.seconds, period.weight);
  }
  for (std::size_t i = 0; i < kTermCount; ++i) values[i] = profile.*kCostTerms[i].price;
  equations.improve(values, kSweeps);
  for (std::size_t i = 0; i < kTermCount; ++i) profile.*kCostTerms[i].price = values[i];
  return profile;
}

EngineProfile with_rounded_costs(EngineProfile profile) {
  for (const CostTerm& term : kCostTerms) profile.*term.price = to_four_digits(profile.*term.price);
  for (double* price : {&profile.cpu_us_per_token, &profile.cpu_write_us_per_token,
                        &profile.disk_us_per_token, &profile.transfer_us_per_token}) {
    *price = to_four_digits(*price);
  }
  return profile;
}

std::vector<BusyPeriod> busy_periods(std::vector<SeenRequest> requests,
                                     const EngineProfile& profile, std::int64_t workers) {
  return PeriodCutter{std::move(requests), profile, 1 / static_cast<double>(workers)}.cut();
}

// Unless a prefill ends in it, a step is like the one before, and the change between them is noise.
double fit_jitter(std::span<const SeenRequest> requests) {
  using std::chrono::microseconds;
  constexpr double kMedianOfDifference = 0.6745 * std::numbers::sqrt2;  // Of two standard normals.
  std::set<Time> first_tokens{Time::max()};
  for (const SeenRequest& request : requests) first_tokens.insert(request.first_token);
  std::vector<double> changes;
  for (const SeenRequest& request : requests) {
    const auto& gaps = request.gaps_us;
    Time at = request.first_token;
    for (std::size_t i = 1; i < std::min<std::size_t>(gaps.size(), 100); ++i) {
      const Time from = at + microseconds{gaps[i - 1] / 2};
      at += microseconds{gaps[i - 1]};
      const bool prefill = *first_tokens.upper_bound(from) < at + microseconds{gaps[i]} * 3 / 2;
      if (prefill || gaps[i - 1] == 0 || gaps[i] == 0) continue;
      changes.push_back(std::abs(std::log(static_cast<double>(gaps[i]) / gaps[i - 1])));
    }
  }
  if (changes.size() < 100) return 0;
  const auto median = changes.begin() + std::ssize(changes) / 2;
  std::nth_element(changes.begin(), median, changes.end());
  return std::min(std::round(100 * *median / kMedianOfDifference) / 100, 1.0);
}

// Where nothing is cached, a front end and mixed steps together can pass for a prefill. So the
// front end is priced first, as if no step were mixed.
CostFit fit_costs(const std::vector<BusyPeriod>& periods, const EngineProfile& base) {
  std::vector<BusyPeriod> part = periods;
  for (BusyPeriod& period : part) period.work.mixed_steps = 0;
  EngineProfile profile = fit_keeping_total(part, base);
  part = periods;
  for (BusyPeriod& period : part) {
    Work& work = period.work;
    period.seconds -= seconds_of({.requests = std::exchange(work.requests, 0),
                                  .request_tokens = std::exchange(work.request_tokens, 0)},
                                 profile);
  }
  profile = with_rounded_costs(fit_keeping_total(part, profile));
  double total = 0;
  double error = 0;
  for (const BusyPeriod& period : periods) {
    total += period.seconds + period.stall_seconds;
    error += std::abs(period.seconds - seconds_of(period.work, profile));
  }
  return {profile, error / total};
}

}  // namespace reprise
