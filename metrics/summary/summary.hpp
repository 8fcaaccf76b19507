// A run's result, as a function of its saved files alone.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/statistics.hpp"
#include "metrics/explain/finding.hpp"
#include "metrics/records/run_info.hpp"
#include "metrics/server/power.hpp"
#include "metrics/server/server_summary.hpp"
#include "metrics/summary/diagnostics.hpp"
#include "metrics/summary/sessions.hpp"
#include "metrics/summary/validity.hpp"
#include "metrics/summary/workers.hpp"

namespace reprise {

inline constexpr const char* kSummaryFile = "profile_export_aiperf.json";
// Where the summary of a whole run is kept once its records are found cut.
inline constexpr const char* kWholeSummaryFile = "profile_export_aiperf.whole.json";

// With fewer, no figure has an interval.
inline constexpr std::int64_t kFewestPlays = 5;

// Over the successful requests of the profiling phase. Where a reply had no usage, its token counts
// are estimates: see TokenCheck::estimated_requests.
struct Headline {
  // Tokens/s per user: 1000 / that percentile of full-response ITL in ms, so P90 is the slow tail.
  Figure interactivity_p50;
  Figure interactivity_p75;
  Figure interactivity_p90;
  Figure e2e_interactivity_p90;  // The same of request latency / output tokens.

  // Of all chips, cached tokens included, from the first start to the last event: InferenceX's.
  Figure total_tokens_per_s;
  Figure input_tokens_per_s;
  Figure output_tokens_per_s;

  Figure ttft_p50_ms;
  Figure ttft_p90_ms;
  Figure ttft_p99_ms;
  Figure latency_p50_ms;
  Figure latency_p90_ms;

  Figure cache_hit;          // 0 to 1, of prompt tokens, by the usage in the replies.
  Figure cache_hit_ceiling;  // The same requests' hits in an unlimited cache.
  Figure ideal_cache_hit;    // 0 to 1, of blocks, by the traces alone.
};

struct HeadlineField {
  const char* name;  // In JSON.
  const char* label;
  Figure Headline::*figure;
  bool share = false;  // Shown as a percentage.
};
extern const std::array<HeadlineField, 15> kHeadlineFields;

// Every request is in exactly one of the first five.
struct RequestCounts {
  std::int64_t warmup = 0;
  std::int64_t successes = 0;
  std::int64_t errors = 0;
  std::int64_t overflows = 0;
  std::int64_t cancelled = 0;
  std::int64_t plays = 0;  // With a success.
  std::size_t lanes = 1;   // The concurrency, or as many as open-loop arrivals came to need.
};

// Per second, from the start of profiling to the end of the drain: the reference harness's.
struct Throughput {
  double requests = 0;
  double input_tokens = 0;  // By the server's counts alone.
  double output_tokens = 0;
};

// Of a run that was given --slo.
struct TargetVerdict {
  bool met = false;
  bool in_doubt = false;  // Noise allows the other verdict, or is unknown.
  std::string words;
};

struct Summary {
  RunInfo run;  // For a killed run, with the profiling times that its records show.
  Headline headline;
  RequestCounts counts;
  std::optional<Throughput> throughput;
  // By the names of the records' metrics, such as "time_to_first_token", in their units.
  std::map<std::string, Distribution> metrics;
  std::optional<double> span_s;  // From the first start to the last token.
  Blocks ideal_hits;             // Of `blocks`.
  Blocks blocks;
  std::uint64_t records_lost = 0;  // From the file, after the run had ended.
  Diagnostics diagnostics;
  ServerSummary server;
  std::optional<SessionSummary> sessions;
  PowerSummary power;
  WorkerSummary workers;
  Finding finding;                                 // The first cause of its TTFT.
  Finding stream_finding;                          // Of its slowest streams.
  std::shared_ptr<const Explanation> explanation;  // Null if no request succeeded.

  std::optional<TargetVerdict> target;
  std::vector<InvalidReason> invalid_reasons;  // The gravest first, and a broken lock last.
  std::vector<std::string> warnings;           // Sentences, the gravest first.
  bool client_limited = false;  // The first warning then says why, and what to change.

  // Null if no request has the metric.
  const Distribution* metric(const std::string& name) const;
  // By the replies or, if they do not say, by the server's counters. Unknown if they are
  // impossible.
  Figure cache_hit() const {
    if (diagnostics.cache.impossible) return {};
    return headline.cache_hit.value ? headline.cache_hit : Figure{server.cache_hit};
  }
  // A valid run is a submission only under a scenario, and against a real server.
  bool valid() const { return invalid_reasons.empty(); }
  // Whether its figures may meet a target, lie on a frontier or enter a mean. A broken lock of a
  // scenario is the one reason that spoils a submission and not the measurement.
  bool usable() const;
  // It is partial and not usable, but sound as far as it went.
  bool stopped_early() const;
  bool overloaded() const { return sessions && sessions->overloaded; }
  bool partial() const { return run.ending != Ending::completed; }
  // 1 if the run did not finish, or the server stopped serving it. As in the reference harness,
  // answers that make a run not valid, such as overflows, leave it 0.
  int exit_status() const;
};

// Throws InputError if the folder holds no run.
Summary summarize(const Path& folder);

// `summary` is that of `folder`, and its run has a target.
TargetVerdict judge_target(const Summary& summary, const Path& folder);

// Writes profile_export_aiperf.json and .csv, and the exports of the server's metrics. Throws
// RunError.
void write_summary(const Path& folder, const Summary& summary);

// The final screen.
std::string summary_screen(const Summary& summary);

// What the screen has no room for.
std::string summary_details(const Summary& summary);

// The content of profile_export_aiperf.json.
std::string summary_json(const Summary& summary);

// The content of profile_export_aiperf.csv, from that of the JSON.
std::string summary_csv(const std::string& json);

}  // namespace reprise
