// A service-level objective, such as "p90_interactivity>=50,p90_ttft<=2s", and how a run meets it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "metrics/records/record.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {

enum class Limited : std::uint8_t { interactivity, ttft, itl, latency, error_rate };

struct SloLimit {
  std::string name;  // "p90_ttft"
  Limited quantity = Limited::ttft;
  int percent = 90;
  double bound = 0;  // In unit(). The least for interactivity, and the most for the others.

  const char* unit() const;
  std::string text() const;  // "p90_ttft <= 2,000 ms"
  // In unit(). It has no value if the run has no sample of it.
  Figure measure(const Summary& summary) const;
  // Rises with the value's badness, and is 1 at the bound.
  double load(double value) const;
};

struct Slo {
  std::string typed;
  std::vector<SloLimit> limits;  // Empty: no objective. Else the error rate is limited too.
};

// Throws InputError.
Slo parse_slo(std::string_view typed);

struct Judgement {
  std::vector<double> loads;  // Of each limit; infinite where the run has no value.
  bool failed = false;        // The run did not finish well, so it misses whatever its figures.
  bool met = false;
  bool has_intervals = true;  // For every limit on time or speed.
  bool in_doubt = false;      // The 95% intervals allow the other verdict too.
  std::size_t tightest = 0;   // The limit with the greatest load.
};

Judgement judge_run(const Slo& slo, const Summary& summary);

// The requests that, each by itself, kept every bound on time and speed.
struct Goodput {
  double share = 0;  // Of the successes and failures.
  double requests_per_s = 0;
  double output_tokens_per_s = 0;
};

bool keeps_bounds(const Slo& slo, const Reply& reply, Time since);
Goodput measure_goodput(const Slo& slo, const Summary& summary, const Path& folder);

}  // namespace reprise
