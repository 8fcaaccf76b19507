#include "metrics/summary/estimator.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/percentile.hpp"

namespace reprise {
namespace {

constexpr std::size_t kStretches = 10;
// More plays or lanes are pooled into this many groups, which are as independent as they are.
constexpr std::size_t kMostUnits = 256;
constexpr std::size_t kFewestLanes = 3;

void add_terms(RatioTerms& sum, RatioTerms terms) {
  sum.part += terms.part;
  sum.whole += terms.whole;
}

}  // namespace

Estimator::Estimator(const Measurements& measured, std::uint64_t seed)
    : measured_{&measured}, seed_{seed} {
  Time last_start = Time::min();
  for (const Sample& sample : measured.successes) {
    first_start_ = std::min(first_start_, sample.start);
    last_start = std::max(last_start, sample.start);
    last_event_ = std::max(last_event_, sample.after(sample.last_event_ms));
  }
  const auto stretch_of = [&](const Sample& sample) {
    if (last_start <= first_start_) return 0.0;
    return std::clamp(kStretches * to_seconds(sample.start - first_start_) /
                          to_seconds(last_start - first_start_),
                      0.0, kStretches - 1.0);
  };
  std::unordered_map<std::uint32_t, std::size_t> unit_of_play;
  const bool pooled = measured.counts.plays > static_cast<std::int64_t>(kMostUnits);
  requests_.reserve(measured.successes.size() + measured.unsuccessful.size());
  for (const auto* samples : {&measured.successes, &measured.unsuccessful}) {
    for (const Sample& sample : *samples) {
      const std::size_t unit =
          pooled ? sample.play
                 : unit_of_play.try_emplace(sample.play, unit_of_play.size()).first->second;
      requests_.push_back({&sample, static_cast<std::uint8_t>(unit % kMostUnits),
                           static_cast<std::uint8_t>(stretch_of(sample))});
    }
  }
  load_persistence_ = persistence(log_quantile_by_stretch(
      [](const Sample& s) { return s.ok() ? s.ms(Timing::itl) : kUnknown; }, 0.5));
  // Ten stretches show less than this by chance.
  if (load_persistence_ < 0.5) load_persistence_ = 0;
}

std::vector<double> Estimator::sorted(const Value& of) const {
  std::vector<double> values;
  for (const Request& request : requests_) {
    if (const double value = of(*request.sample); std::isfinite(value)) values.push_back(value);
  }
  std::sort(values.begin(), values.end());
  return values;
}

std::vector<double> Estimator::log_quantile_by_stretch(const Value& of, double q) const {
  std::array<std::vector<double>, kStretches> stretches;
  for (const Request& request : requests_) {
    if (const double value = of(*request.sample); value > 0)
      stretches[request.stretch].push_back(value);
  }
  std::vector<double> logs;
  for (std::vector<double>& values : stretches) {
    std::sort(values.begin(), values.end());
    if (!values.empty()) logs.push_back(std::log(percentile(values, q)));
  }
  return logs;
}

// Near saturation a queue outlasts the stretches, and another run may go where this one never went.
// The requests' own values cannot show that, but the way the percentile wanders does.
std::vector<Figure> Estimator::quantiles(const Value& of,
                                         std::initializer_list<double> shares) const {
  const std::vector<double> values = sorted(of);
  std::vector<Figure> figures;
  for (const double q : shares) {
    Figure& figure = figures.emplace_back(woodruff(of, values, q));
    if (!figure.value || !figure.interval) continue;
    const std::vector<double> logs = log_quantile_by_stretch(of, q);
    const double factor =
        std::exp(drifting_margin(logs, std::max(persistence(logs), load_persistence_)));
    figure.interval = {std::min(figure.interval->low, *figure.value / factor),
                       std::max(figure.interval->high, *figure.value * factor)};
  }
  return figures;
}

Figure Estimator::steady_quantile(const Value& of, double q) const {
  return woodruff(of, sorted(of), q);
}

// Woodruff's interval: the margin is that of the share of requests at or below the percentile.
Figure Estimator::woodruff(const Value& of, const std::vector<double>& sorted, double q) const {
  if (sorted.empty()) return {};
  const double value = percentile(sorted, q);
  const auto n = static_cast<double>(sorted.size());
  // With fewer requests, even the slowest of them is too likely to lie below the true percentile.
  if (!enough_plays() || std::pow(q, n) > 0.025) return {value};
  const double resampled = margin([&](const Sample& sample) {
    const double x = of(sample);
    return std::isfinite(x) ? RatioTerms{x <= value ? 1.0 : 0.0, 1} : RatioTerms{};
  });
  const double share = std::max(resampled, 1.96 * std::sqrt(q * (1 - q) / n));
  // The slowest request can bound a P90, but a P99 whose tail came in one burst may lie far
  // beyond.
  if (q > 0.9 && q + share > 1) return {value};
  return {value, Interval{percentile(sorted, std::max(q - share, 0.0)),
                          percentile(sorted, std::min(q + share, 1.0))}};
}

// The interval is even in the odds, as a share near 1 can fall further than it can rise.
Figure Estimator::share(const Terms& terms) const {
  RatioTerms sum;
  for (const Sample& sample : measured_->successes) add_terms(sum, terms(sample));
  const std::optional<double> value = ratio(sum.part, sum.whole);
  if (!value || !enough_plays()) return {value};
  if (*value <= 0 || *value >= 1) return {value, Interval{*value, *value}};
  const double width = margin([&](const Sample& s) { return s.ok() ? terms(s) : RatioTerms{}; });
  const double factor = std::exp(std::min(width / (*value * (1 - *value)), 50.0));
  const double odds = *value / (1 - *value);
  return {value, Interval{odds / (odds + factor), odds * factor / (odds * factor + 1)}};
}

// However many plays fill it, the time is the same, so the units are lanes.
Figure Estimator::rate(const Value& amount) const {
  const std::size_t lane_count = measured_->counts.lanes;
  if (last_event_ <= first_start_) return {};
  std::vector<RatioTerms> lanes(std::min(lane_count, kMostUnits));
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    const std::size_t pooled = (lane_count - i + kMostUnits - 1) / kMostUnits;
    lanes[i].whole = static_cast<double>(pooled) / static_cast<double>(lane_count);
  }
  std::vector<RatioTerms> stretches(kStretches, {0, 1.0 / kStretches});
  double total = 0;
  for (const Sample& sample : measured_->successes) {
    total += amount(sample);
    lanes[sample.lane % kMostUnits].part += amount(sample);
    spread(sample, amount(sample), stretches);
  }
  const double value = total / to_seconds(last_event_ - first_start_);
  if (!enough_plays() || total <= 0) return {value};
  const double by_lane = lane_count >= kFewestLanes ? bootstrap_margin(lanes, seed_) : 0;
  const double factor = std::exp(std::max(by_lane, bootstrap_margin(stretches, seed_)) / total);
  return {value, Interval{value / factor, value * factor}};
}

// Over the request's own time: lanes in lockstep start nothing in most stretches.
void Estimator::spread(const Sample& sample, double amount,
                       std::vector<RatioTerms>& stretches) const {
  const auto position = [&](Time time) {
    return kStretches * to_seconds(time - first_start_) / to_seconds(last_event_ - first_start_);
  };
  const double begin = std::min(position(sample.start), kStretches - 1e-6);
  const double end = std::max(position(sample.after(sample.last_event_ms)), begin + 1e-6);
  for (std::size_t i = 0; i < kStretches; ++i) {
    const auto from = static_cast<double>(i);
    const double overlap = std::min(end, from + 1) - std::max(begin, from);
    stretches[i].part += amount * std::max(overlap, 0.0) / (end - begin);
  }
}

double Estimator::margin(const Terms& terms_of) const {
  std::vector<RatioTerms> plays(kMostUnits);
  std::vector<RatioTerms> stretches(kStretches);
  for (const Request& request : requests_) {
    const RatioTerms terms = terms_of(*request.sample);
    add_terms(plays[request.play_unit], terms);
    add_terms(stretches[request.stretch], terms);
  }
  return std::max(bootstrap_margin(plays, seed_), bootstrap_margin(stretches, seed_));
}

Figure as_speed(const Figure& ms_per_token) {
  if (!ms_per_token.value) return {};
  Figure result{1000 / *ms_per_token.value};
  if (const auto& ms = ms_per_token.interval) result.interval = {1000 / ms->high, 1000 / ms->low};
  return result;
}

}  // namespace reprise
