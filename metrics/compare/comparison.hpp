// Configurations side by side at equal interactivity.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "metrics/compare/configuration.hpp"
#include "metrics/compare/curve.hpp"

namespace reprise {

struct Contender {
  Configuration configuration;
  Frontier frontier;

  const std::string& name() const { return configuration.name; }
};

enum class Merit { per_chip, per_dollar };

// Where two curves meet. Its members are indexes of contenders.
struct Crossover {
  Merit merit = Merit::per_chip;
  double interactivity = 0;
  std::size_t ahead_below = 0;
  std::size_t ahead_above = 0;
};

// A range of targets for which one contender gives the most.
struct Lead {
  double from = 0;
  double to = 0;
  std::size_t contender = 0;
};

// The best of those that differ only in draft length.
struct BestDraft {
  double interactivity = 0;
  std::size_t contender = 0;
};

struct Comparison {
  std::vector<Contender> contenders;  // Each has at least one run.
  std::vector<Configuration> without_runs;
  std::size_t baseline = 0;
  std::vector<double> levels;  // Of interactivity.
  bool levels_given = false;

  Merit merit = Merit::per_chip;  // Per dollar if all have a price and some differ in it.
  std::vector<Lead> leads;
  std::vector<Crossover> crossovers;
  std::vector<BestDraft> best_drafts;
  std::vector<std::string> warnings;
};

// Without `levels`, round ones that the curves share. Without `baseline`, the first.
// Throws InputError if no configuration has a run, or none has the baseline's name.
Comparison compare(std::vector<Configuration> configurations, std::vector<double> levels = {},
                   const std::string& baseline = "");

// A sentence for each contender whose tokens/s per chip is more than `tolerance` below the
// baseline's. Two inputs that hold the same names are judged name by name.
// Throws InputError if there is nothing to judge.
std::vector<std::string> regressions(const Comparison& comparison, double tolerance);

}  // namespace reprise
