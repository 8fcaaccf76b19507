// The headline figures and their intervals. Requests are correlated in two ways: those of one play
// share its trace, and those of one moment share the server's load. So each figure is bootstrapped
// over plays and over stretches of the window, and takes the wider margin.
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/percentile.hpp"
#include "metrics/summary/intervals.hpp"
#include "metrics/summary/measurements.hpp"

namespace reprise {
namespace {

constexpr std::size_t kStretches = 10;
// More plays or lanes are pooled into this many groups, which are as independent as they are.
constexpr std::size_t kMostUnits = 256;
constexpr std::size_t kFewestLanes = 3;

Figure as_interactivity(const Figure& ms_per_token) {
  if (!ms_per_token.value) return {};
  Figure result{1000 / *ms_per_token.value};
  if (const auto& ms = ms_per_token.interval) result.interval = {1000 / ms->high, 1000 / ms->low};
  return result;
}

class HeadlineEstimator {
 public:
  HeadlineEstimator(const Measurements& measured, const RunInfo& run)
      : measured_{measured}, seed_{run.seed}, lanes_{measured.counts.lanes} {
    std::unordered_map<std::uint32_t, std::uint8_t> unit_of_play;
    const bool pooled = measured.counts.plays > static_cast<std::int64_t>(kMostUnits);
    for (const Sample& sample : measured.successes) {
      first_start_ = std::min(first_start_, sample.start);
      last_start_ = std::max(last_start_, sample.start);
      last_event_ = std::max(last_event_, time_after(sample, sample.last_event_ms));
      play_units_.push_back(
          pooled ? sample.play % kMostUnits
                 : unit_of_play.try_emplace(sample.play, unit_of_play.size()).first->second);
    }
  }

  // Woodruff's interval: the margin is that of the share of requests at or below the percentile.
  template <class Of>
  Figure quantile(const Of& of, const std::vector<double>& sorted, double q) const {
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
  template <class Terms>
  Figure share(const Terms& terms) const {
    RatioTerms sum;
    for (const Sample& sample : measured_.successes) add(sum, terms(sample));
    const std::optional<double> value = ratio(sum.part, sum.whole);
    if (!value || !enough_plays()) return {value};
    if (*value <= 0 || *value >= 1) return {value, Interval{*value, *value}};
    const double factor = std::exp(std::min(margin(terms) / (*value * (1 - *value)), 50.0));
    const double odds = *value / (1 - *value);
    return {value, Interval{odds / (odds + factor), odds * factor / (odds * factor + 1)}};
  }

  // Per second. However many plays fill it, the time is the same, so the units are lanes.
  template <class Amount>
  Figure rate(const Amount& amount) const {
    if (last_event_ <= first_start_) return {};
    std::vector<RatioTerms> lanes(std::min(lanes_, kMostUnits));
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      const std::size_t pooled = (lanes_ - i + kMostUnits - 1) / kMostUnits;
      lanes[i].whole = static_cast<double>(pooled) / static_cast<double>(lanes_);
    }
    std::vector<RatioTerms> stretches(kStretches, {0, 1.0 / kStretches});
    double total = 0;
    for (const Sample& sample : measured_.successes) {
      total += amount(sample);
      lanes[sample.lane % kMostUnits].part += amount(sample);
      spread(sample, amount(sample), stretches);
    }
    const double value = total / to_seconds(last_event_ - first_start_);
    if (!enough_plays() || total <= 0) return {value};
    const double by_lane = lanes_ >= kFewestLanes ? bootstrap_margin(lanes, seed_) : 0;
    const double factor = std::exp(std::max(by_lane, bootstrap_margin(stretches, seed_)) / total);
    return {value, Interval{value / factor, value * factor}};
  }

 private:
  static void add(RatioTerms& sum, RatioTerms terms) {
    sum.part += terms.part;
    sum.whole += terms.whole;
  }

  bool enough_plays() const { return measured_.counts.plays >= kFewestPlays; }

  std::size_t stretch_of(const Sample& sample) const {
    const double progress =
        ratio(to_seconds(sample.start - first_start_), to_seconds(last_start_ - first_start_))
            .value_or(0);
    return std::min(static_cast<std::size_t>(progress * kStretches), kStretches - 1);
  }

  // Over the request's own time: lanes in lockstep start nothing in most stretches.
  void spread(const Sample& sample, double amount, std::vector<RatioTerms>& stretches) const {
    const auto position = [&](Time time) {
      return kStretches * to_seconds(time - first_start_) / to_seconds(last_event_ - first_start_);
    };
    const double begin = std::min(position(sample.start), kStretches - 1e-6);
    const double end = std::max(position(time_after(sample, sample.last_event_ms)), begin + 1e-6);
    for (std::size_t i = 0; i < kStretches; ++i) {
      const auto from = static_cast<double>(i);
      const double overlap = std::min(end, from + 1) - std::max(begin, from);
      stretches[i].part += amount * std::max(overlap, 0.0) / (end - begin);
    }
  }

  template <class Terms>
  double margin(const Terms& terms_of) const {
    std::vector<RatioTerms> plays(kMostUnits);
    std::vector<RatioTerms> stretches(kStretches);
    auto unit = play_units_.begin();
    for (const Sample& sample : measured_.successes) {
      const RatioTerms terms = terms_of(sample);
      add(plays[*unit++], terms);
      add(stretches[stretch_of(sample)], terms);
    }
    return std::max(bootstrap_margin(plays, seed_), bootstrap_margin(stretches, seed_));
  }

  const Measurements& measured_;
  std::uint64_t seed_;
  std::size_t lanes_;
  std::vector<std::uint8_t> play_units_;  // Of each success.
  Time first_start_ = Time::max();
  Time last_start_ = Time::min();
  Time last_event_ = Time::min();
};

}  // namespace

Headline measure_headline(const Measurements& measured, const RunInfo& run) {
  const HeadlineEstimator estimate{measured, run};
  const auto quantiles = [&](const auto& of, std::initializer_list<double> shares) {
    const std::vector<double> sorted = measured.sorted(of);
    std::vector<Figure> figures;
    for (const double q : shares) figures.push_back(estimate.quantile(of, sorted, q));
    return figures;
  };
  const auto itl = quantiles(full_response_itl_ms, {0.5, 0.75, 0.9});
  const auto ttft = quantiles([](const Sample& s) { return s.first_token_ms; }, {0.5, 0.9, 0.99});
  const auto latency = quantiles([](const Sample& s) { return s.last_token_ms; }, {0.5, 0.9});
  const auto latency_per_token = quantiles(
      [](const Sample& s) {
        return s.last_token_ms > 0 ? s.last_token_ms / s.output_tokens() : kUnknown;
      },
      {0.9});
  return {
      .interactivity_p50 = as_interactivity(itl[0]),
      .interactivity_p75 = as_interactivity(itl[1]),
      .interactivity_p90 = as_interactivity(itl[2]),
      .e2e_interactivity_p90 = as_interactivity(latency_per_token[0]),
      .total_tokens_per_s =
          estimate.rate([](const Sample& s) { return s.input_tokens() + s.output_tokens(); }),
      .input_tokens_per_s = estimate.rate([](const Sample& s) { return s.input_tokens(); }),
      .output_tokens_per_s = estimate.rate([](const Sample& s) { return s.output_tokens(); }),
      .ttft_p50_ms = ttft[0],
      .ttft_p90_ms = ttft[1],
      .ttft_p99_ms = ttft[2],
      .latency_p50_ms = latency[0],
      .latency_p90_ms = latency[1],
      .cache_hit = estimate.share([&](const Sample& s) {
        return measured.reports_cache(s) ? RatioTerms{s.cached.value_or(0), s.prompt.value()}
                                         : RatioTerms{};
      }),
      .ideal_cache_hit = estimate.share([](const Sample& s) {
        return RatioTerms{s.ideal_hits.value_or(0), s.blocks.value_or(0)};
      }),
  };
}

}  // namespace reprise
