#include "metrics/summary/intervals.hpp"

#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/random.hpp"

namespace reprise {
namespace {

// What turns the standard error of `n` values, computed by dividing by n, into a 95% margin.
double margin_factor(double n) { return student_quantile(n - 1, 0.975) * std::sqrt(n / (n - 1)); }

}  // namespace

double student_quantile(double freedom, double chance) {
  return boost::math::quantile(boost::math::students_t{freedom}, chance);
}

double bootstrap_margin(std::span<const RatioTerms> units, std::uint64_t seed) {
  constexpr int kDraws = 400;
  std::vector<RatioTerms> present;
  double whole = 0;
  double squares = 0;
  for (const RatioTerms& unit : units) {
    if (unit.whole <= 0) continue;
    present.push_back(unit);
    whole += unit.whole;
    squares += unit.whole * unit.whole;
  }
  if (present.size() < 2) return 0;

  Random random{seed};
  std::vector<double> ratios(kDraws);
  for (double& drawn : ratios) {
    RatioTerms sum;
    for (std::size_t i = 0; i < present.size(); ++i) {
      const RatioTerms& unit = present[random.below(present.size())];
      sum.part += unit.part;
      sum.whole += unit.whole;
    }
    drawn = sum.part / sum.whole;
  }
  std::sort(ratios.begin(), ratios.end());
  // Kish's effective number: as many equal units would tell as much.
  const double effective_units = std::max(whole * whole / squares, 3.0);
  return describe(ratios).deviation * margin_factor(effective_units);
}

double persistence(std::span<const double> series) {
  if (series.size() < 3) return 0;
  const auto n = static_cast<double>(series.size());
  const double mean = std::accumulate(series.begin(), series.end(), 0.0) / n;
  double squares = 0;
  double steps = 0;
  for (std::size_t i = 0; i < series.size(); ++i) {
    squares += std::pow(series[i] - mean, 2);
    if (i > 0) steps += std::pow(series[i] - series[i - 1], 2);
  }
  // Von Neumann's ratio, with Kendall's correction for the mean having come from the same values.
  const double seen = 1 - ratio(steps, 2 * squares).value_or(1);
  return std::clamp(seen + (1 + 3 * seen) / n, 0.0, 0.9);
}

double drifting_margin(std::span<const double> series, double persistence) {
  const Figure mean = mean_with_interval(series);
  if (series.size() < 3 || !mean.interval) return 0;
  return (mean.interval->high - mean.interval->low) / 2 *
         std::sqrt((1 + persistence) / (1 - persistence));
}

Figure mean_with_interval(std::span<const double> values) {
  if (values.empty()) return {};
  std::vector<double> sorted{values.begin(), values.end()};
  std::sort(sorted.begin(), sorted.end());
  const Distribution spread = describe(sorted);
  if (spread.count < 2) return {spread.mean()};
  const auto n = static_cast<double>(spread.count);
  const double margin = spread.deviation / std::sqrt(n) * margin_factor(n);
  return {spread.mean(), Interval{spread.mean() - margin, spread.mean() + margin}};
}

}  // namespace reprise
