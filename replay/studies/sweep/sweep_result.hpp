// What a sweep found. Like a run's summary, it is a function of the saved files.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "metrics/compare/comparison.hpp"
#include "metrics/compare/prices.hpp"
#include "metrics/diff/diff.hpp"
#include "metrics/summary/slo.hpp"
#include "metrics/summary/summary.hpp"
#include "replay/studies/sweep/team.hpp"

namespace reprise {

inline constexpr const char* kSweepFile = "sweep.json";
inline constexpr const char* kConfirmFile = "confirm.yaml";

struct SweepPoint {
  Path folder;  // Within the sweep's.
  Summary summary;
  Judgement judgement;
  double session_s = 0;  // With a session rate: a session's mean length, as recorded.

  std::optional<double> session_rate() const { return summary.run.settings.session_rate; }
  // "c16", or "c16/run_0002" of a repeat. Runs of one name in two series are twins.
  Path name() const;
  // With a session rate, as many as would start sessions at that rate on the recorded server.
  // Those under way would not do: a slower server has more of them.
  double lanes() const;
  // It is usable, or it shows all the same that its load is too high.
  bool answers() const;
};

// The runs of one deployment on one workload.
struct SweepSeries {
  Configuration configuration;  // Without its runs.
  std::string deployment;
  std::optional<std::pair<Tokens, Tokens>> lengths;  // ISL and OSL, in a grid.
  Path folder;                                       // Within the sweep's.
  std::vector<SweepPoint> points;                    // By rising load; of repeats, misses first.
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

// What became of one combination of a study's lists.
struct Combination {
  std::string name;
  int chips = 0;
  std::optional<double> lanes;  // Its capacity. Absent if it was dropped before that was found.
  std::optional<double> usd_per_lane_month;
  std::string error;  // Why it could not run.
};

struct DesignSpace {
  std::vector<Combination> combinations;  // The cheapest first.
  std::int64_t runs = 0;
};

struct SweepResult {
  Slo slo;
  std::vector<double> levels;  // Of interactivity, at which deployments are compared.
  std::vector<SweepSeries> series;
  bool finished = false;
  std::optional<double> threshold;  // Of the verdicts.
  std::string price_basis = kDefaultPriceBasis;
  std::optional<Team> team;
  std::optional<double> session_s;   // As in its points.
  std::optional<DesignSpace> space;  // Its best are among the series.
  FrontierRule rule;

  bool is_grid() const { return !series.empty() && series.front().lengths; }
  // Its configuration with a name, and with what the price table adds.
  Configuration priced(const SweepSeries& one) const;
  // Of the series, with each usable run. Absent if there is none, for a grid, and for one series
  // without a level.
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
