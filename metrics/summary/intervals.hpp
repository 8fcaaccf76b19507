// Margins of 95% intervals.
#pragma once

#include <cstdint>
#include <span>

#include "base/statistics.hpp"

namespace reprise {

// The value that Student's t stays below with that chance.
double student_quantile(double freedom, double chance);

// What one independent unit, such as a play, adds to a ratio of two sums.
struct RatioTerms {
  double part = 0;
  double whole = 0;
};

// The margin of sum(part) / sum(whole), by drawing the units anew with replacement. It is widened
// where they are few, or where a few of them outweigh the rest. 0 with fewer than two units.
double bootstrap_margin(std::span<const RatioTerms> units, std::uint64_t seed);

// The correlation of each value of a short series with the next, from 0 to 0.9.
double persistence(std::span<const double> series);

// The margin of the mean of a series with that persistence. 0 with fewer than three values.
double drifting_margin(std::span<const double> series, double persistence);

// The mean of independent values, with Student's interval from two values on.
Figure mean_with_interval(std::span<const double> values);

}  // namespace reprise
