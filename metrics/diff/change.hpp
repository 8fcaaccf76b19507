// How each figure changed from one run to another.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

#include "base/statistics.hpp"
#include "metrics/diff/turns.hpp"
#include "metrics/summary/uncertainty.hpp"

namespace reprise {

struct DiffFigure {
  enum class Kind : std::uint8_t { typical, tail, total_rate, output_rate, cache_hits, errors };

  const char* name;  // In JSON.
  const char* label;
  const char* unit;
  Kind kind;
  Timing timing = Timing::ttft;  // Of the first two kinds.
  bool higher_is_better = false;
  double risk_share = 0;  // Of the risk of a false verdict. With the episodes', all add up to 1.

  // Its change is a difference of shares. Any other's is a ratio.
  bool in_points() const { return kind == Kind::cache_hits || kind == Kind::errors; }
  // The change of the figure as people read it: 0.05 for 5% more, or for 5 points more.
  double change(double worsening) const;
};

std::span<const DiffFigure> diff_figures();

// What each typical figure has besides, for the quarters of the window.
inline constexpr double kEpisodeRiskShare = 0.02;

struct Change {
  double before = 0;  // In the figure's unit, of the requests that were compared.
  double after = 0;
  double worsening = 0;  // The log of the ratio, or the difference of shares. Below 0 it is better.
  std::vector<StandardError> errors;
};

double mean_of(const std::vector<double>& values);
// Summed, of their distances from that mean.
double squares_of(const std::vector<double>& values);

// The 95% interval of the figure's change. Absent with too few samples.
std::optional<Interval> change_interval(const DiffFigure& figure, const Change& change);

// Absent if a side has no such figure. Without `paired`, the sides are taken to be independent.
std::optional<Change> measure_change(const DiffFigure& figure, const Pairing& pairing, bool paired);

// The log of after / before. A request that never finished counts only if it was slower already.
std::optional<double> log_ratio(const TurnPair& pair, Timing timing);

// The typical change in the pairs that ended in that part of the window, from 0 to 1.
std::optional<Change> typical_change_within(const Pairing& pairing, Interval part, Timing timing);

// The typical change in these pairs of the pairing, which lie in that part.
std::optional<Change> typical_change(const Pairing& pairing, std::span<const TurnPair> pairs,
                                     Timing timing, Interval part = {0, 1});

}  // namespace reprise
