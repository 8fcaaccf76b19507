#include "metrics/summary/summary.hpp"

#include <algorithm>

#include "metrics/server/history.hpp"
#include "metrics/summary/measurements.hpp"

namespace reprise {
namespace {

void add_distributions(Measurements& measured, Summary& summary) {
  for (const RequestMetric& metric : request_metrics()) {
    const std::vector<double> values = measured.sorted(metric.of);
    if (!values.empty()) summary.metrics.emplace(metric.name, describe(values));
  }
  if (const auto gaps = measured.gaps.describe_ms()) summary.metrics.emplace(kGapsMetric, *gaps);
}

void add_totals(const Measurements& measured, Summary& summary) {
  if (measured.successes.empty()) return;
  Time first_start = Time::max();
  Time last_token = Time::min();
  for (const Sample& sample : measured.successes) {
    first_start = std::min(first_start, sample.start);
    last_token = std::max(last_token, time_after(sample, sample.last_token_ms));
    summary.ideal_hits.n += static_cast<std::int64_t>(sample.ideal_hits.value_or(0));
    summary.blocks.n += static_cast<std::int64_t>(sample.blocks.value_or(0));
  }
  summary.span_s = to_seconds(last_token - first_start);

  if (!measured.window) return;
  const double seconds = to_seconds(measured.window->drained - measured.window->start);
  const auto per_second = [&](const char* name) {
    const Distribution* tokens = summary.metric(name);
    return tokens != nullptr ? tokens->sum / seconds : 0;
  };
  summary.throughput = {static_cast<double>(measured.counts.successes) / seconds,
                        per_second("input_sequence_length"), per_second("output_sequence_length")};
}

}  // namespace

const std::array<HeadlineField, 14> kHeadlineFields{{
    {"interactivity_p90", "P90 interactivity, tokens/s/user", &Headline::interactivity_p90},
    {"interactivity_p75", "P75 interactivity, tokens/s/user", &Headline::interactivity_p75},
    {"interactivity_p50", "P50 interactivity, tokens/s/user", &Headline::interactivity_p50},
    {"e2e_interactivity_p90", "P90 end-to-end interactivity", &Headline::e2e_interactivity_p90},
    {"total_tokens_per_s", "Total tokens/s", &Headline::total_tokens_per_s},
    {"input_tokens_per_s", "Input tokens/s", &Headline::input_tokens_per_s},
    {"output_tokens_per_s", "Output tokens/s", &Headline::output_tokens_per_s},
    {"ttft_p50_ms", "TTFT P50, ms", &Headline::ttft_p50_ms},
    {"ttft_p90_ms", "TTFT P90, ms", &Headline::ttft_p90_ms},
    {"ttft_p99_ms", "TTFT P99, ms", &Headline::ttft_p99_ms},
    {"latency_p50_ms", "Request latency P50, ms", &Headline::latency_p50_ms},
    {"latency_p90_ms", "Request latency P90, ms", &Headline::latency_p90_ms},
    {"cache_hit", "Cache hit, observed", &Headline::cache_hit, true},
    {"ideal_cache_hit", "Cache hit, ideal", &Headline::ideal_cache_hit, true},
}};

const Distribution* Summary::metric(const std::string& name) const {
  const auto found = metrics.find(name);
  return found == metrics.end() ? nullptr : &found->second;
}

Summary summarize(const Path& folder) {
  Summary summary{.run = load_run_info(folder)};
  Measurements measured{folder, summary.run};
  if (measured.window) {
    summary.run.profiling_start = measured.window->start;
    summary.run.profiling_end = measured.window->drained;
  }
  summary.counts = measured.counts;
  add_distributions(measured, summary);
  add_totals(measured, summary);
  summary.headline = measure_headline(measured, summary.run);
  summary.diagnostics = diagnose(measured, summary.headline);
  summary.server = summarize_server(read_server_history(folder, summary.run));
  judge(measured, summary);
  return summary;
}

void write_summary(const Path& folder, const Summary& summary) {
  write_file(folder / kSummaryFile, summary_json(summary));
  export_server_metrics(folder, summary.run);
}

}  // namespace reprise
