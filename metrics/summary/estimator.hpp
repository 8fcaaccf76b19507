// A run's figures with their intervals. Requests are correlated in two ways: those of one play
// share its trace, and those of one moment share the server's load. So each figure is bootstrapped
// over plays and over stretches of the window, and takes the wider margin.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "metrics/summary/intervals.hpp"
#include "metrics/summary/measurements.hpp"

namespace reprise {

class Estimator {
 public:
  using Value = std::function<double(const Sample&)>;
  using Terms = std::function<RatioTerms(const Sample&)>;

  // `measured` must outlive it.
  Estimator(const Measurements& measured, std::uint64_t seed);

  // Over the requests, successes or not, whose value is finite. One figure for each of `shares`.
  std::vector<Figure> quantiles(const Value& of, std::initializer_list<double> shares) const;
  // The same as if the server's load did not drift, to tell whether it did.
  Figure steady_quantile(const Value& of, double q) const;
  // These two are over the successes.
  Figure share(const Terms& terms) const;
  Figure rate(const Value& amount) const;  // Per second.

 private:
  struct Request {
    const Sample* sample;
    std::uint8_t play_unit;
    std::uint8_t stretch;
  };

  bool enough_plays() const { return measured_->counts.plays >= kFewestPlays; }
  std::vector<double> sorted(const Value& of) const;
  Figure woodruff(const Value& of, const std::vector<double>& sorted, double q) const;
  std::vector<double> log_quantile_by_stretch(const Value& of, double q) const;
  double margin(const Terms& terms_of) const;
  void spread(const Sample& sample, double amount, std::vector<RatioTerms>& stretches) const;

  const Measurements* measured_;
  std::uint64_t seed_;
  std::vector<Request> requests_;
  double load_persistence_ = 0;     // From one stretch to the next.
  Time first_start_ = Time::max();  // Of the successes, like the next.
  Time last_event_ = Time::min();
};

// Tokens/s, from a figure in ms per token.
Figure as_speed(const Figure& ms_per_token);

}  // namespace reprise
