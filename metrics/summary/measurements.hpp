// What one pass over a run's records keeps, from which the summary is derived.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "metrics/records/sample.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {

// The profiling phase.
struct Window {
  Time start;
  Time end;      // Of sending.
  Time drained;  // The end of the last reply that was waited for.

  Time middle() const { return start + (end - start) / 2; }
  double seconds() const { return to_seconds(end - start); }
};

// What arrived in one half of the window.
struct Arrived {
  double input_tokens = 0;
  double output_tokens = 0;
  double cancelled_events = 0;  // No usage says how many tokens these held.
};

struct Measurements {
  Measurements(const Path& folder, const RunInfo& run);

  // Some servers leave the count out when it is 0, so one reply with a count speaks for them all.
  bool reports_cache(const Sample& sample) const {
    return sample.prompt.known() && urls_reporting_cache.contains(sample.url);
  }

  // The finite values of `of` over the successes, ascending.
  template <class Of>
  std::vector<double> sorted(const Of& of) const {
    std::vector<double> values;
    values.reserve(successes.size());
    for (const Sample& sample : successes) {
      if (const double value = of(sample); std::isfinite(value)) values.push_back(value);
    }
    std::sort(values.begin(), values.end());
    return values;
  }

  std::optional<Window> window;  // Absent if profiling never began.
  bool cut = false;              // The last line was unfinished.
  RequestCounts counts;
  std::deque<Sample> successes;                    // Of the profiling phase. Growing copies none.
  std::deque<std::pair<Time, Time>> unsuccessful;  // When the other requests were in flight.
  GapPool gaps;
  std::int64_t content_events = 0;  // Of the successes.
  std::array<Arrived, 2> arrived;
  std::set<std::size_t> urls_reporting_cache;
  std::map<std::string, FailureGroup> failures;
  Connections connections;

 private:
  void add(const Record& record);
  void add_failure(const Record& record);
  void add_arrivals(const Record& record, const Sample& sample);
};

// The parts of a summary, in the order in which they depend on each other.
Headline measure_headline(const Measurements& measured, const RunInfo& run);
Diagnostics diagnose(const Measurements& measured, const Headline& headline);
// Fills in the reasons, the warnings and whether the client was the limit.
void judge(const Measurements& measured, Summary& summary);

// Full-response ITL as InferenceX takes it, positive values only; by our estimate without usage.
inline double full_response_itl_ms(const Sample& s) {
  const double decode_ms = s.end_ms - s.first_token_ms;
  return s.output_tokens() >= 2 && decode_ms > 0 ? decode_ms / (s.output_tokens() - 1) : kUnknown;
}

inline Time time_after(const Sample& sample, double ms) {
  return sample.start + from_seconds(std::isfinite(ms) ? ms / 1000 : 0);
}

}  // namespace reprise
