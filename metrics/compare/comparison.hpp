// Configurations side by side at equal interactivity.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "metrics/compare/configuration.hpp"
#include "metrics/compare/curve.hpp"

namespace reprise {

struct Curve {
  Configuration configuration;
  Frontier frontier;  // On the comparison's axis.

  const std::string& name() const { return configuration.name; }
};

enum class Objective { per_chip, per_dollar };

// Where two curves meet. Its members are indexes of curves.
struct Crossover {
  Objective objective = Objective::per_chip;
  double interactivity = 0;
  std::size_t ahead_below = 0;
  std::size_t ahead_above = 0;
};

// A range of targets for which one curve gives the most.
struct BestRange {
  double from = 0;
  double to = 0;
  std::size_t curve = 0;
};

// The best of those that differ only in draft length.
struct BestDraft {
  double interactivity = 0;
  std::size_t curve = 0;
};

struct Comparison {
  FrontierRule rule;
  std::vector<Curve> curves;  // Each has at least one run.
  std::vector<Configuration> without_runs;
  std::size_t baseline = 0;
  std::vector<double> levels;  // Of interactivity.
  bool levels_given = false;

  // Per dollar if all have a price and some differ in it.
  Objective objective = Objective::per_chip;
  std::vector<BestRange> best_ranges;
  std::vector<Crossover> crossovers;
  std::vector<BestDraft> best_drafts;
  std::vector<std::string> warnings;
};

// Without `levels`, round ones that the curves share. Without `baseline`, the first.
// Throws InputError if no configuration has a run, or none has the baseline's name.
Comparison compare(std::vector<Configuration> configurations, std::vector<double> levels = {},
                   const std::string& baseline = "", const FrontierRule& rule = {});

// A sentence for each curve whose tokens/s per chip is more than `tolerance` below the
// baseline's, and for each with a run left out. Two inputs that hold the same names are judged name
// by name. Throws InputError if there is nothing to judge.
std::vector<std::string> regressions(const Comparison& comparison, double tolerance);

}  // namespace reprise
