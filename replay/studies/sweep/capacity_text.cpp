#include "replay/studies/sweep/capacity_text.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wording.hpp"

namespace reprise {

std::string about(const SweepSeries& series, const std::string& text) {
  return series.configuration.name.empty() ? text : series.configuration.name + ": " + text;
}

std::string lanes_text(double lanes) {
  return lanes < 10 ? fmt::format("{:.2g}", lanes) : with_commas(lanes);
}

std::string load_text(const SweepPoint& point) {
  const std::optional<double> rate = point.session_rate();
  return rate ? session_rate_text(*rate) : std::to_string(point.summary.run.concurrency);
}

std::string range_text(const LaneRange& range) {
  if (!range.low) return range.high ? "up to " + lanes_text(*range.high) : "unknown";
  const std::string low = lanes_text(*range.low);
  if (!range.high) return low + " or more";
  return low == lanes_text(*range.high) ? low : low + " to " + lanes_text(*range.high);
}

std::string limit_words(const SloLimit& limit) {
  return replaced(limit.words(), "time to first token", "TTFT");
}

std::string bound_words(const SloLimit& limit) {
  const bool seconds = limit.timing && !limit.speed && limit.bound >= 1000;
  return fmt::format("at {} {:g}{}{}", limit.speed ? "least" : "most",
                     seconds ? limit.bound / 1000 : limit.bound, limit.timing ? " " : "",
                     seconds ? "s" : limit.unit());
}

std::string miss_text(const SweepPoint& miss, const Slo& slo) {
  if (miss.judgement.failed) {
    const auto& reasons = miss.summary.invalid_reasons;
    return fmt::format(
        "At {}, {}. {}", load_text(miss),
        miss.summary.overloaded() ? "the server is overloaded" : "the run is not valid",
        reasons.empty() ? "" : reasons.front().words);
  }
  const SloLimit& limit = slo.limits[miss.judgement.tightest];
  const std::optional<double> value = miss.judgement.figures[miss.judgement.tightest].value;
  const std::int64_t unfinished = miss.judgement.unfinished[miss.judgement.tightest];
  return fmt::format(
      "At {}, {} broke first, with {}{}.", load_text(miss), limit.text(),
      value ? fmt::format("{:.5g} {}", *value, limit.unit()) : "no request to measure",
      unfinished > 0 ? ", counting " + count_text(unfinished, "request") + " that never finished"
                     : "");
}

Finding cause_of_miss(const SweepPoint& miss, const Slo& slo) {
  const Summary& summary = miss.summary;
  if (summary.client_limited) {
    return {"client", "the client", summary.warnings.front(),
            "Give the client more cores, since it was the limit and not the server."};
  }
  if (!miss.answers()) return {};
  if (miss.summary.overloaded()) return summary.finding;
  const std::optional<Timing> timing = slo.limits[miss.judgement.tightest].timing;
  if (!timing) {
    const auto& failures = summary.diagnostics.failures;
    return {"errors", "", failures.empty() ? "" : failure_text(failures.front(), 200) + ".",
            "Find out in the server's log why requests fail."};
  }
  // A limit on the whole reply is broken by the longer of its two parts.
  const Headline& h = summary.headline;
  const bool waits =
      timing == Timing::ttft ||
      (timing != Timing::itl && 2 * h.ttft_p90_ms.value.value_or(0) > h.latency_p90_ms.value);
  return waits ? summary.finding : summary.stream_finding;
}

std::string verdict_text(const SweepSeries& series, const Slo& slo) {
  const Capacity c = capacity_of(series);
  if (series.points.empty()) return "No run finished.";
  if (c.best == nullptr)
    return "The lowest load tried misses the target. " + miss_text(*c.first_miss, slo);
  const Goodput good = c.best->judgement.goodput.value_or(Goodput{});
  const std::string met = fmt::format(
      "{} {} meets the target, with a goodput of {} requests/s and {} output tokens/s. ",
      c.best->session_rate() ? "A rate of" : "Concurrency", load_text(*c.best),
      figure_text(good.requests_per_s), figure_text(good.output_tokens_per_s));
  if (c.first_miss == nullptr)
    return met + "It is the highest tried, so the capacity may be greater.";
  const bool gap = c.first_miss->lanes() > c.best->lanes() + 1.5;
  return met + miss_text(*c.first_miss, slo) + (gap ? " Nothing between the two was run." : "");
}

std::string doubt_text(const SweepSeries& series) {
  const Capacity c = capacity_of(series);
  if (c.unclear()) {
    const std::optional<LaneRange> range = lane_range(series);
    return fmt::format(
        "Noise leaves the boundary unclear: {}{}. Longer runs (--benchmark-duration) narrow it.",
        c.met_again != nullptr ? fmt::format("{} met the target although {} missed it; ",
                                             load_text(*c.met_again), load_text(*c.first_miss))
                               : "",
        range && (range->low || range->high)
            ? "by the 95% intervals, the number of lanes is " + range_text(*range)
            : "no run surely met it");
  }
  for (const SweepPoint* point : {c.best, c.first_miss}) {
    if (point == nullptr || point->judgement.failed || point->judgement.has_intervals) continue;
    return fmt::format(
        "The noise at the boundary is unknown: at a load of {}, a limited figure has no "
        "interval.",
        load_text(*point));
  }
  return "";
}

}  // namespace reprise
