#include "metrics/summary/run_page.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "metrics/records/sample_reader.hpp"
#include "metrics/summary/run_series.hpp"

namespace reprise {
namespace {

using RunStep = page::RunSeries::Step;

constexpr std::size_t kMostServerPoints = 300;

struct ChartedLatency {
  const char* metric;
  const char* title;
  Timing timing;
};

const ChartedLatency kChartedLatencies[] = {
    {"time_to_first_token", "Time to first token", Timing::ttft},
    {kItlMetric, "Time per output token", Timing::itl},
    {"request_latency", "Request latency", Timing::latency},
};

struct RunDrawing {
  page::RunSeries series;
  std::vector<page::Band> bands;
  page::LaneTimeline lanes;
  std::map<const ChartedLatency*, page::Histogram> histograms;

  void add(const Record& record, const Sample& sample, const CacheCheck& cache) {
    series.add(sample, cache);
    lanes.add(record, sample);
    if (!sample.ok() || record.phase != Phase::profiling) return;
    for (auto& [latency, histogram] : histograms) {
      if (const double ms = sample.ms(latency->timing); std::isfinite(ms)) histogram.add(ms);
    }
  }
};

std::vector<page::Band> phase_bands(const RunInfo& run, Time end_of_run) {
  const double start = to_seconds(run.profiling_start.value_or(end_of_run).time_since_epoch());
  std::vector<page::Band> bands;
  if (start > 1e-3) bands.push_back({0, start, "warmup"});
  if (!run.profiling_start || !run.profiling_end || run.window == Duration{}) return bands;
  const double closed = start + to_seconds(run.window);
  const double end = to_seconds(run.profiling_end->time_since_epoch());
  if (end > closed) bands.push_back({closed, end, "drain"});
  return bands;
}

RunDrawing draw_records(const Path& folder, const Summary& summary) {
  Time end = summary.run.profiling_end.value_or(Time{});
  if (!summary.run.profiling_end) {
    read_records(folder / kRecordsFile,
                 [&](const Record& record) { end = std::max(end, record.reply.end); });
  }
  RunDrawing drawing{page::RunSeries{end}, phase_bands(summary.run, end)};
  for (const ChartedLatency& latency : kChartedLatencies) {
    if (const auto* known = summary.metric(latency.metric))
      drawing.histograms.emplace(&latency, *known);
  }
  read_samples(folder, [&](const Record& record, const Sample& sample) {
    drawing.add(record, sample, summary.diagnostics.cache);
  });
  return drawing;
}

std::string run_answer(const Summary& s) {
  const Headline& h = s.headline;
  const std::string state = s.partial() ? "Partial run. " : s.usable() ? "" : "Not valid. ";
  if (s.counts.successes == 0) return state + "No request of the profiling phase succeeded.";
  std::string out = fmt::format("{}{} succeeded", state, count_text(s.counts.successes, "request"));
  if (s.counts.errors > 0) {
    out += fmt::format(" and {} failed", with_commas(static_cast<double>(s.counts.errors)));
  }
  out += fmt::format(" at concurrency {}", s.run.concurrency);
  if (h.total_tokens_per_s.value)
    out += ", for " + figure_text(h.total_tokens_per_s.value) + " tokens/s";
  if (!h.interactivity_p90.value || !h.ttft_p90_ms.value) return out + ".";
  return out +
         fmt::format(
             ". Nine in ten streamed at {} tokens/s or more, and nine in ten began within {} ms.",
             figure_text(*h.interactivity_p90.value), figure_text(*h.ttft_p90_ms.value));
}

std::vector<page::Figure> run_figures(const Summary& s) {
  std::vector<page::Figure> out;
  const auto add = [&](const char* label, const Figure& figure, const char* unit,
                       double scale = 1) {
    if (!figure.value) return;
    const auto& range = figure.interval;
    out.push_back({label, figure_text(scale * *figure.value), unit,
                   range ? fmt::format("95%: {} to {}", figure_text(scale * range->low),
                                       figure_text(scale * range->high))
                         : ""});
  };
  const Headline& h = s.headline;
  add("P90 interactivity", h.interactivity_p90, "tokens/s per user");
  add("P90 E2E interactivity", h.e2e_interactivity_p90, "tokens/s per user");
  add("All tokens, cached too", h.total_tokens_per_s,
      s.run.chips > 0 ? "tokens/s per chip" : "tokens/s", 1.0 / std::max(1, s.run.chips));
  add("Output", h.output_tokens_per_s, "tokens/s");
  add("P90 time to first token", h.ttft_p90_ms, "ms");
  add("Cache hits", s.cache_hit(), "% of prompts", 100);
  add("Acceptance length", {s.server.acceptance_length}, "tokens per step");
  return out;
}

// Means of neighbouring slices.
std::vector<page::Point> server_points(const std::vector<ServerSlice>& slices,
                                       std::optional<double> ServerSlice::*field, double scale) {
  const std::size_t group = slices.size() / kMostServerPoints + 1;
  std::vector<page::Point> points;
  for (std::size_t first = 0; first < slices.size(); first += group) {
    page::Point sum;
    double count = 0;
    for (std::size_t i = first; i < std::min(first + group, slices.size()); ++i) {
      if (!(slices[i].*field)) continue;
      sum.x += to_seconds(slices[i].end.time_since_epoch());
      sum.y += *(slices[i].*field);
      ++count;
    }
    if (count > 0) points.push_back({sum.x / count, scale * sum.y / count});
  }
  return points;
}

void add_time_charts(page::Page& out, const RunDrawing& drawing, const Summary& s) {
  const page::RunSeries& series = drawing.series;
  const auto chart = [&](const char* title, const char* caption, const page::Axis& y,
                         const std::vector<page::Series>& lines) {
    out.parts.emplace_back(page::Chart{title, caption, {"Time", "s"}, y, lines, drawing.bands});
  };
  const auto server = [&](std::optional<double> ServerSlice::*field, double scale = 1) {
    return server_points(s.server.slices, field, scale);
  };
  constexpr page::Mark line = page::Mark::line;
  constexpr page::Mark dashes = page::Mark::dashes;
  chart("Output throughput", "Of successful requests.", {"Output", "tokens/s"},
        {{"This run", line, series.ratio(&RunStep::output_tokens)}});
  chart("Requests in flight", "", {"Requests"},
        {{"This run", line, series.ratio(&RunStep::in_flight_s)},
         {"Before their first token", line, series.ratio(&RunStep::waiting_s)},
         {"Queued in the server", dashes, server(&ServerSlice::waiting)}});
  chart("Cache hits", "The ceiling is an unlimited cache's. The gap to it is work done twice.",
        {"Of prompt tokens", "%", false, 100},
        {{"This run", line,
          series.ratio(&RunStep::cached_tokens, &RunStep::reported_prompt_tokens, 100)},
         {"Ceiling", dashes,
          series.ratio(&RunStep::ceiling_tokens, &RunStep::ceiling_prompt_tokens, 100)},
         {"Server's counters", line,
          s.headline.cache_hit.value ? std::vector<page::Point>{}
                                     : server(&ServerSlice::cache_hit, 100)}});
  chart("KV memory in use", "By the server's counters, on its fullest worker.",
        {"KV use", "%", false, 100}, {{"This run", line, server(&ServerSlice::kv_use, 100)}});
  chart("Prompt throughput", "Cached tokens included, credited at the first token.",
        {"Prompts", "tokens/s"}, {{"This run", line, series.ratio(&RunStep::prompt_tokens)}});
  chart("Mean time to first token", "", {"TTFT", "ms"},
        {{"This run", line, series.ratio(&RunStep::ttft_s, &RunStep::first_tokens, 1000)}});
}

page::Table percentile_table(const Summary& s) {
  page::Table table{"Percentiles",
                    "Of the successful requests of the profiling phase.",
                    {{"", "mean", "min", "P50", "P75", "P90", "P95", "P99", "max"}}};
  const auto add = [&](const char* metric, const std::string& label) {
    if (s.metric(metric) == nullptr) return;
    const Distribution& d = *s.metric(metric);
    auto& row = table.rows.emplace_back(1, label);
    for (const double value :
         {d.mean(), d.min, d.p(50), d.p(75), d.p(90), d.p(95), d.p(99), d.max}) {
      row.push_back(figure_text(value));
    }
  };
  for (const auto& latency : kChartedLatencies)
    add(latency.metric, fmt::format("{} (ms)", latency.title));
  add("input_sequence_length", "Prompt (tokens)");
  add("output_sequence_length", "Output (tokens)");
  return table;
}

page::Table run_settings_table(const RunInfo& run) {
  page::Table table{.title = "Settings", .rows = {{"Setting", "Value"}}, .numbers = false};
  const auto add = [&](const std::string& name, const std::string& value) {
    if (!trimmed(value).empty()) table.rows.push_back({name, value});
  };
  add("server", fmt::format("{}", fmt::join(run.urls, ", ")));
  add("model", fmt::format("{}", fmt::join(run.models, ", ")));
  add("corpus", run.corpus_name + " " + run.corpus_checksum.substr(0, 12));
  add("tokenizer", run.tokenizer_name + " " + run.tokenizer_checksum.substr(0, 12));
  add("seed and salt", fmt::format("{} and {}", run.seed, run.salt));
  add("scenario", run.scenario);
  const Json settings = settings_json(run.settings);
  for (const auto& item : settings.items()) {
    if (!item.value().empty()) add(item.key(), to_text(item.value()));
  }
  return table;
}

}  // namespace

Path write_run_page(const Path& folder, const Summary& summary) {
  const RunDrawing drawing = draw_records(folder, summary);
  page::Page out{"Run of " + summary.run.corpus_name, run_answer(summary), summary.run.simulated,
                 summary.warnings, run_figures(summary)};
  for (const InvalidReason& reason : summary.invalid_reasons) {
    out.warnings.insert(out.warnings.begin(), "Not valid: " + reason.words);
  }
  for (const FailureGroup& group : summary.diagnostics.failures) {
    out.warnings.push_back("Failed: " + failure_text(group, 300));
  }

  page::Timeline lanes = drawing.lanes.timeline();
  lanes.bands = drawing.bands;
  out.parts.emplace_back(std::move(lanes));
  add_time_charts(out, drawing, summary);
  for (const auto& [latency, histogram] : drawing.histograms) {
    out.parts.emplace_back(histogram.chart(latency->title, "ms"));
  }
  if (summary.counts.successes > 0) out.parts.emplace_back(percentile_table(summary));
  out.parts.emplace_back(run_settings_table(summary.run));
  return page::write(out, folder);
}

}  // namespace reprise
