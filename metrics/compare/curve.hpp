// The Pareto frontier of a configuration, and InferenceX's interpolation along it.
#pragma once

#include <optional>
#include <vector>

#include "metrics/compare/configuration.hpp"

namespace reprise {

// Cubic Hermite with Steffen slopes, kept within the range of y. `x` rises strictly.
class Spline {
 public:
  Spline(std::vector<double> x, std::vector<double> y);

  // `x` is within the range of the knots.
  double at(double x) const;
  const std::vector<double>& slopes() const { return slopes_; }

 private:
  std::vector<double> x_;
  std::vector<double> y_;
  std::vector<double> slopes_;
};

// The runs that no other run beats on both counts, by rising interactivity.
std::vector<Measurement> pareto_frontier(std::vector<Measurement> measurements);

class Frontier {
 public:
  // Needs at least one measurement.
  explicit Frontier(const std::vector<Measurement>& measurements);

  const std::vector<Measurement>& points() const { return points_; }
  double slowest() const { return points_.front().interactivity; }
  double fastest() const { return points_.back().interactivity; }
  bool reaches(double x) const { return x >= slowest() && x <= fastest(); }

  // At the nearest interactivity that it reaches.
  double throughput_near(double interactivity) const;

  // Absent where it does not reach: nothing is extrapolated.
  std::optional<Measurement> at(double interactivity) const;

 private:
  std::optional<Interval> interval_at(double interactivity) const;

  std::vector<Measurement> points_;
  Spline throughput_;
};

}  // namespace reprise
