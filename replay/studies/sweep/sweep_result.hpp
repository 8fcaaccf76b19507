// What a sweep found. Like a run's summary, it is a function of the saved files.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "metrics/compare/comparison.hpp"
#include "metrics/diff/diff.hpp"
#include "metrics/summary/slo.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {

inline constexpr const char* kSweepFile = "sweep.json";

struct SweepPoint {
  Path folder;  // Within the sweep's.
  Summary summary;
  Judgement judgement;

  std::size_t lanes() const { return summary.run.concurrency; }
};

// The runs of one deployment on one workload.
struct SweepSeries {
  Configuration configuration;  // Without its runs.
  std::string deployment;
  std::optional<std::pair<Tokens, Tokens>> lengths;  // ISL and OSL, in a grid.
  Path folder;                                       // Within the sweep's.
  std::vector<SweepPoint> points;                    // By rising concurrency.
  std::string error;                                 // Why it ended early.
  std::optional<Diff> diff;                          // Against the first deployment.

  void add(SweepPoint point);
};

// Where a series stops meeting its objective. Members point into it, and are null if there is none.
struct Capacity {
  const SweepPoint* best = nullptr;  // The last that met it, below the first miss.
  const SweepPoint* first_miss = nullptr;
  const SweepPoint* met_again = nullptr;  // The last that met it above the first miss.
  // The same as `best` and `first_miss`, of the runs whose intervals leave no doubt.
  const SweepPoint* surely_met = nullptr;
  const SweepPoint* surely_missed = nullptr;

  bool unclear() const {
    return met_again != nullptr || surely_met != best || surely_missed != first_miss;
  }
};

Capacity capacity_of(const SweepSeries& series);

struct SweepResult {
  Slo slo;
  std::vector<double> levels;  // Of interactivity, at which deployments are compared.
  std::vector<SweepSeries> series;
  bool finished = false;
  std::optional<double> threshold;  // Of the verdicts.

  bool is_grid() const { return !series.empty() && series.front().lengths; }
  // Of the series, with each usable run. Absent if there is none.
  std::optional<Comparison> comparison() const;
  // The first series on the same workload. That may be `one` itself.
  const SweepSeries& baseline_of(const SweepSeries& one) const;
  void add_verdicts(const Path& folder);
  // 1 if it was interrupted, a series ended early or is worse, or, without an objective, a run
  // failed.
  int exit_status() const;
};

// The content of sweep.json.
std::string sweep_json(const SweepResult& result);

// Summarizes each run again. Throws InputError.
SweepResult load_sweep(const Path& folder);

}  // namespace reprise
