// What the run page draws, gathered a record at a time in memory that does not grow with the run.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/statistics.hpp"
#include "metrics/page/page.hpp"
#include "metrics/summary/diagnostics.hpp"

namespace reprise::page {

// Sums over equal steps of time.
class RunSeries {
 public:
  explicit RunSeries(Time end);
  void add(const Sample& sample, const CacheCheck& cache);

  struct Step {
    double prompt_tokens = 0;           // Credited at the first token.
    double output_tokens = 0;           // Spread from the first token to the last.
    double reported_prompt_tokens = 0;  // Of replies that report their cached tokens.
    double cached_tokens = 0;
    double ceiling_prompt_tokens = 0;  // The same, or of all replies if none reports them.
    double ceiling_tokens = 0;
    double waiting_s = 0;  // Request-seconds before the first token.
    double in_flight_s = 0;
    double first_tokens = 0;
    double ttft_s = 0;
  };

  // `sum` over `per` for each step in which `per` is not 0. Without `per`, over its seconds.
  std::vector<Point> ratio(double Step::*sum, double Step::*per = nullptr, double scale = 1) const;

 private:
  Step& step_at(Time time);
  void spread(double Step::*sum, double amount, Time from, Time to);

  double step_s_;
  std::vector<Step> steps_;
};

// Of values whose least and greatest are known.
class Histogram {
 public:
  explicit Histogram(const Distribution& known);
  void add(double value);
  Chart chart(const std::string& title, const std::string& unit) const;

 private:
  double scaled(double value) const;

  Distribution known_;
  bool logarithmic_;
  std::vector<double> counts_;
};

// The first requests of the first lanes.
class LaneTimeline {
 public:
  void add(const Record& record, const Sample& sample);
  Timeline timeline() const;

 private:
  struct Request {
    std::size_t lane = 0;
    bool child = false;
    Span span;
  };

  std::vector<Request> requests_;
  std::size_t seen_ = 0;
  std::size_t note_bytes_ = 0;
};

}  // namespace reprise::page
