// What one pass over a run's records keeps, from which the summary is derived.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "metrics/records/sample_reader.hpp"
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
  // `also` sees every record.
  Measurements(const Path& folder, const RunInfo& run,
               const std::function<void(const Record&, const Sample&)>& also = {});

  // Whether it had had no token for far longer than any success had to wait for one.
  bool stalled(const Sample& sample) const;
  // Whether a success waited for its first token for most of the window, while others did not.
  bool starved(const Sample& sample) const {
    return sample.ok() && sample.first_token_ms > starved_ms;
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
  RecordsRead read;
  std::uint64_t numbered = 0;  // One more than the highest number of a request.
  RequestCounts counts;
  std::deque<Sample> successes;     // Of the profiling phase. Growing copies none.
  std::deque<Sample> unsuccessful;  // Its other requests.
  std::optional<Time> last_token;   // Of any of them.
  double longest_wait_ms = 0;       // Of a success that was not starved, for any token.
  double starved_ms = HUGE_VAL;
  std::int64_t batched = 0;  // Successes whose gaps are not in the pool.
  GapPool gaps;
  std::int64_t content_events = 0;  // Of the successes.
  std::array<Arrived, 2> arrived;
  std::map<std::string, FailureGroup> failures;
  Connections connections;

 private:
  void add(const Record& record, const Sample& sample);
  void add_failure(const Record& record);
  void add_arrivals(const Record& record, const Sample& sample);
};

// The parts of a summary, in the order in which they depend on each other.
Diagnostics diagnose(const Measurements& measured, const RunInfo& run);
Headline measure_headline(const Measurements& measured, const Summary& summary);
std::optional<bool> has_settled(const Measurements& measured, const Summary& summary);
std::vector<InvalidReason> invalid_reasons(const Measurements& measured, const Summary& summary);
// Also says whether the client was the limit.
void add_warnings(const Measurements& measured, Summary& summary);

}  // namespace reprise
