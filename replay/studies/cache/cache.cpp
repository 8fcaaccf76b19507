#include "replay/studies/cache/cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "metrics/summary/summary.hpp"
#include "replay/studies/cache/cache_run.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostDefaultCapacities = 16;
constexpr int kOutlineSteps = 80;
constexpr int kReroutedOutlineSteps = 10;

// Round numbers, from where the LRU curve starts to rise to where it is flat.
std::vector<Tokens> spanning_capacities(const CacheStudy& study, double best_rate) {
  std::vector<Tokens> capacities;
  for (std::int64_t unit = 10;; unit *= 10) {
    for (const std::int64_t digits : {10, 15, 20, 30, 50, 70}) {
      const Tokens capacity{digits * unit};
      const double rate = study.tally({.capacity = capacity}).hit_rate();
      if (rate < 0.1 * best_rate) capacities.clear();
      if (capacities.size() == kMostDefaultCapacities) capacities.erase(capacities.begin());
      capacities.push_back(capacity);
      if (rate >= 0.9995 * best_rate) return capacities;
    }
  }
}

std::vector<CachePoint> lru_outline(const CacheStudy& study, Tokens from, Tokens to) {
  std::vector<CachePoint> outline;
  const double ratio = static_cast<double>(to.n) / static_cast<double>(from.n);
  for (int step = 0; step <= kOutlineSteps; ++step) {
    const Tokens capacity{std::llround(static_cast<double>(from.n) *
                                       std::pow(ratio, static_cast<double>(step) / kOutlineSteps))};
    outline.push_back({"lru", capacity, study.tally({.capacity = capacity})});
  }
  return outline;
}

// Fills in what depends on the capacity.
CacheCurve measure_curve(const CacheStudy& study, const CacheStudySettings& settings,
                         CacheCurve curve) {
  curve.busiest_worker_share = study.busiest_worker_share();
  curve.unlimited = study.tally({.capacity = study.sufficient_capacity()});
  for (std::size_t i = 0; i < kIdealPercents.size(); ++i) {
    curve.needed[i] = study.capacity_for(kIdealPercents[i] / 100.0);
  }
  const std::vector<Tokens> span = spanning_capacities(study, curve.unlimited.hit_rate());
  curve.outline =
      lru_outline(study, std::min(span.front(), Tokens{span.back().n / 10}), span.back());
  for (const NamedPolicy& policy : settings.policies) {
    for (const Tokens capacity : settings.capacities.empty() ? span : settings.capacities) {
      const CacheSetup setup{policy.hits, capacity, settings.cpu_capacity, settings.time_to_live};
      curve.points.push_back({std::string{policy.name}, capacity, study.tally(setup)});
    }
  }
  return curve;
}

std::size_t counted_lookups(const LookupLog& log) {
  const auto count = std::count_if(log.lookups().begin(), log.lookups().end(),
                                   [](const Lookup& lookup) { return lookup.counted; });
  if (count > 0) return static_cast<std::size_t>(count);
  throw InputError{"there is no successful request in the measured window",
                   "Use a longer window, or a run that reached its own."};
}

// A router that reads the caches chooses otherwise at each capacity, so each point is routed anew.
void reroute_points(CacheStudy& study, const NamedRouter& router,
                    const CacheStudySettings& settings, CacheCurve& curve) {
  std::vector<CachePoint> outline;
  for (std::size_t i = 0; i < curve.outline.size(); i += kOutlineSteps / kReroutedOutlineSteps) {
    const Tokens capacity = curve.outline[i].capacity;
    study.route(router, {curve.workers, capacity, {}});
    outline.push_back({"lru", capacity, study.tally({.capacity = capacity})});
  }
  curve.outline = std::move(outline);
  for (CachePoint& point : curve.points) {
    study.route(router, {curve.workers, point.capacity, settings.cpu_capacity});
    point.tally = study.tally({find_cache_policy(point.policy).hits, point.capacity,
                               settings.cpu_capacity, settings.time_to_live});
  }
}

void add_routed_curves(const LookupLog& log, const CacheStudySettings& settings,
                       std::optional<std::size_t> concurrency, CacheStudyResult& result) {
  CacheStudy study{log};
  CacheCurve curve{.concurrency = concurrency,
                   .workers = settings.workers.value_or(1),
                   .requests = counted_lookups(log)};
  if (curve.workers == 1) return result.curves.push_back(measure_curve(study, settings, curve));
  for (const NamedRouter& router : settings.routers) {
    study.route(router, {.workers = curve.workers});
    curve.routing = router.name;
    result.curves.push_back(measure_curve(study, settings, curve));
    if (router.reads_caches) reroute_points(study, router, settings, result.curves.back());
  }
}

void study_run(const Path& folder, const Corpus* corpus, const CacheStudySettings& settings,
               CacheStudyResult& result) {
  const Summary summary = summarize(folder);
  const RunInfo& info = summary.run;
  result.simulated = info.simulated;
  if (!summary.usable())
    result.warnings.push_back("The run is not valid. " + summary.invalid_reasons.front().words);
  const std::optional<RunLookups> run =
      run_lookups(folder, corpus, result.block_size, summary.server);
  if (!run) {
    throw InputError{{folder},
                     "its traces share blocks with each other, which its records do not show",
                     "Name the traces too: reprise cache RUN TRACES."};
  }
  CacheCurve as_run{.workers = run->workers, .requests = counted_lookups(run->log)};
  if (as_run.workers > 1) as_run.routing = run->workers_inferred ? "as inferred" : "as run";
  CacheStudy study{run->log};
  study.route(run->servers);
  if (summary.diagnostics.cache.impossible) {
    result.warnings.emplace_back(
        "The server counted hits on text that it had never been sent, so its hits are unknown.");
  } else if (const auto hit_rate = summary.headline.cache_hit.value) {
    result.observed = fit_cache(*run, *hit_rate, summary.server.prefilling_workers);
  } else {
    result.warnings.emplace_back("The server reported no cached tokens, so its hits are unknown.");
  }
  if (settings.workers) return add_routed_curves(run->sent, settings, std::nullopt, result);
  if (const std::size_t workers = summary.server.prefilling_workers; workers > run->workers) {
    result.warnings.push_back(fmt::format(
        "The run does not show which of its {0} workers had each request, so the tables are for "
        "{1}. Add --workers {0} to route them anew.",
        workers, count_text(static_cast<std::int64_t>(run->workers), "cache")));
  }
  result.curves.push_back(measure_curve(study, settings, as_run));
}

void study_traces(const Corpus& corpus, const CacheStudySettings& settings,
                  CacheStudyResult& result) {
  if (is_timed(corpus)) {
    if (settings.shapes_lanes()) {
      result.warnings.emplace_back(
          "These traces are timed and run in their recorded order, whatever the lanes, window or "
          "think times.");
    }
    return add_routed_curves(recorded_lookups(corpus, result.block_size), settings, std::nullopt,
                             result);
  }
  LaneOrder order = settings.order;
  for (const std::size_t lanes :
       settings.concurrency.empty() ? std::vector<std::size_t>{1} : settings.concurrency) {
    order.lanes.lanes = lanes;
    if (progress_on_terminal()) show_progress(fmt::format("Studying {} lanes", lanes));
    const LookupLog log = lane_lookups(corpus, order, result.block_size);
    if (log.lookups().size() >= kMostLaneLookups) {
      result.warnings.push_back(fmt::format(
          "At {} lanes the study stopped at its limit of {} requests, so later turns are missing.",
          lanes, with_commas(kMostLaneLookups)));
    }
    add_routed_curves(log, settings, lanes, result);
    end_progress();
  }
}

}  // namespace

CacheStudyResult study_cache(const CacheStudySettings& settings) {
  CacheStudyResult result{.block_size = settings.block_size.value_or(kDefaultBlockSize)};
  if (settings.run && settings.traces.empty()) {
    study_run(*settings.run, nullptr, settings, result);
    return result;
  }
  const Corpus corpus = load_corpus(settings.traces, settings.limits);
  const auto finest =
      std::min_element(corpus.plans.begin(), corpus.plans.end(),
                       [](const Plan& a, const Plan& b) { return a.block_size < b.block_size; });
  result.block_size = settings.block_size.value_or(finest->block_size);
  if (settings.run) {
    study_run(*settings.run, &corpus, settings, result);
  } else {
    study_traces(corpus, settings, result);
  }
  return result;
}

}  // namespace reprise
