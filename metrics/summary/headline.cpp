#include "metrics/summary/estimator.hpp"

namespace reprise {

Headline measure_headline(const Measurements& measured, const Summary& summary) {
  const Estimator estimate{measured, summary.run.seed};
  const auto quantiles = [&](Timing timing, std::initializer_list<double> shares) {
    return estimate.quantiles([=](const Sample& s) { return s.ok() ? s.ms(timing) : kUnknown; },
                              shares);
  };
  const auto itl = quantiles(Timing::itl, {0.5, 0.75, 0.9});
  const auto ttft = quantiles(Timing::ttft, {0.5, 0.9, 0.99});
  const auto latency = quantiles(Timing::latency, {0.5, 0.9});
  const CacheCheck& cache = summary.diagnostics.cache;
  return {
      .interactivity_p50 = as_speed(itl[0]),
      .interactivity_p75 = as_speed(itl[1]),
      .interactivity_p90 = as_speed(itl[2]),
      .e2e_interactivity_p90 = as_speed(quantiles(Timing::latency_per_token, {0.9})[0]),
      .total_tokens_per_s =
          estimate.rate([](const Sample& s) { return s.input_tokens() + s.output_tokens(); }),
      .input_tokens_per_s = estimate.rate([](const Sample& s) { return s.input_tokens(); }),
      .output_tokens_per_s = estimate.rate([](const Sample& s) { return s.output_tokens(); }),
      .ttft_p50_ms = ttft[0],
      .ttft_p90_ms = ttft[1],
      .ttft_p99_ms = ttft[2],
      .latency_p50_ms = latency[0],
      .latency_p90_ms = latency[1],
      .cache_hit = estimate.share([](const Sample& s) {
        return s.cached.known() ? RatioTerms{s.cached.value(), s.prompt.value()} : RatioTerms{};
      }),
      .cache_hit_ceiling = estimate.share([&](const Sample& s) {
        const bool counts = s.cached.known() || cache.all.requests == 0;
        return counts ? RatioTerms{cache.ceiling(s), s.input_tokens()} : RatioTerms{};
      }),
      .ideal_cache_hit = estimate.share([](const Sample& s) {
        return RatioTerms{s.ideal_hits.value_or(0), s.blocks.value_or(0)};
      }),
  };
}

}  // namespace reprise
