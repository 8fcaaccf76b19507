// Sets a run beside its replay.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "replay/studies/calibration/observed_run.hpp"

namespace reprise {

struct CheckedFigure {
  const char* name;
  double measured = 0;
  double simulated = 0;
  double tolerance = 0;  // Of their ratio or, of a share, their difference.
  bool share = false;

  double error() const { return share ? simulated - measured : simulated / measured - 1; }
  bool differs() const { return std::abs(error()) > tolerance; }
};

struct RunCheck {
  std::string name;
  std::vector<CheckedFigure> figures;  // Those that the run has.
  double misplaced_hits = 0;           // Request by request, as a share of all prompt tokens.

  // In units of the tolerances.
  double cache_misfit() const;
  double misfit() const;
};

RunCheck check_run(const ObservedRun& run, const EngineProfile& profile);

// The lines of a table of measured against simulated, then a warning for each row that differs.
std::vector<std::string> check_lines(std::span<const RunCheck> checks, const char* row_title);

// The largest error among those warnings, or 0.
double largest_miss(std::span<const RunCheck> checks);

}  // namespace reprise
