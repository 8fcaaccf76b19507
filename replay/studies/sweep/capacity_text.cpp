#include "replay/studies/sweep/capacity_text.hpp"

#include <fmt/core.h>

#include "base/wording.hpp"

namespace reprise {
namespace {

std::string miss_text(const SweepPoint& miss, const Slo& slo) {
  if (miss.judgement.failed) {
    const auto& reasons = miss.summary.invalid_reasons;
    return fmt::format("At {} the run is not valid. {}", miss.lanes(),
                       reasons.empty() ? "" : reasons.front().words);
  }
  const SloLimit& limit = slo.limits[miss.judgement.tightest];
  const std::optional<double> value = miss.judgement.figures[miss.judgement.tightest].value;
  const std::int64_t unfinished = miss.judgement.unfinished[miss.judgement.tightest];
  return fmt::format(
      "At {}, {} broke first, with {}{}.", miss.lanes(), limit.text(),
      value ? fmt::format("{:.5g} {}", *value, limit.unit()) : "no request to measure",
      unfinished > 0 ? ", counting " + count_text(unfinished, "request") + " that never finished"
                     : "");
}

}  // namespace

std::string verdict_text(const SweepSeries& series, const Slo& slo) {
  const Capacity c = capacity_of(series);
  if (series.points.empty()) return "No run finished.";
  if (c.best == nullptr)
    return "The lowest concurrency tried misses the target. " + miss_text(*c.first_miss, slo);
  const Goodput good = c.best->judgement.goodput.value_or(Goodput{});
  const std::string met = fmt::format(
      "Concurrency {} meets the target, with a goodput of {} requests/s and {} output tokens/s. ",
      c.best->lanes(), figure_text(good.requests_per_s), figure_text(good.output_tokens_per_s));
  if (c.first_miss == nullptr)
    return met + "It is the highest tried, so the capacity may be greater.";
  const bool gap = c.first_miss->lanes() > c.best->lanes() + 1;
  return met + miss_text(*c.first_miss, slo) + (gap ? " Nothing between the two was run." : "");
}

std::string doubt_text(const SweepSeries& series) {
  const Capacity c = capacity_of(series);
  if (c.unclear()) {
    return fmt::format(
        "Noise leaves the boundary unclear: {}{} and {}. Longer runs (--benchmark-duration) narrow "
        "it.",
        c.met_again != nullptr ? fmt::format("{} met the target although {} missed it; ",
                                             c.met_again->lanes(), c.first_miss->lanes())
                               : "",
        c.surely_met != nullptr
            ? fmt::format("by the 95% intervals it is met at {}", c.surely_met->lanes())
            : "no run surely met it",
        c.surely_missed != nullptr ? fmt::format("surely missed at {}", c.surely_missed->lanes())
                                   : "no higher run surely missed it");
  }
  for (const SweepPoint* point : {c.best, c.first_miss}) {
    if (point == nullptr || point->judgement.failed || point->judgement.has_intervals) continue;
    return fmt::format(
        "The noise at the boundary is unknown: at concurrency {}, a limited figure has no "
        "interval.",
        point->lanes());
  }
  return "";
}

}  // namespace reprise
