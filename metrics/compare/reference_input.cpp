// A run of which only the summary can be read: the reference harness's, or ours without run.json.
#include <fmt/core.h>

#include <algorithm>

#include "base/json_fields.hpp"
#include "metrics/compare/inputs.hpp"
#include "metrics/records/json_lines.hpp"
#include "metrics/records/record_writer.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {
namespace {

struct ExportedRecords {
  double successes = 0;
  double errors = 0;
  std::vector<double> seconds_per_token;  // Request latency / output tokens.
};

// By the fields that InferenceX reads.
ExportedRecords read_exported_records(const Path& file) {
  ExportedRecords records;
  read_json_lines(file, "a record of a run", [&](const LineValue& line) {
    std::string_view phase;
    const bool has_phase = line["metadata"]["benchmark_phase"].get(phase) == simdjson::SUCCESS;
    if (has_phase && phase != "profiling") return;
    simdjson::dom::object error;
    const bool failed = line["error"].get(error) == simdjson::SUCCESS && error.size() > 0;
    ++(failed ? records.errors : records.successes);
    const auto metric = [&](const char* name) {
      double value = 0;
      return line["metrics"][name]["value"].get(value) == simdjson::SUCCESS ? value : 0;
    };
    const double ms = metric("request_latency");
    const double tokens = metric("output_sequence_length");
    if (!failed && ms > 0 && tokens > 0) records.seconds_per_token.push_back(ms / 1000 / tokens);
  });
  return records;
}

std::vector<InvalidReason> stated_reasons(const Json& summary) {
  if (field_at(summary, "was_cancelled") == true || field_at(summary, "is_complete") == false) {
    return {{"run_cancelled", "It did not finish."}};
  }
  std::vector<InvalidReason> reasons;
  for (const Json& stated : field_at(summary, "metadata/submission_invalid_reasons")) {
    const std::string code = stated.is_string() ? stated.get<std::string>() : to_text(stated);
    // We save these two for a sound run that is no submission.
    if (code == "no_scenario" || code == "simulated") continue;
    reasons.push_back({code, fmt::format("Its summary says {}.", code)});
  }
  return reasons;
}

const Json& profiling_phase(const Json& summary) {
  const Json& phases = field_at(summary, "input_config/phases");
  return phases.is_array() && !phases.empty() ? phases.back() : phases;
}

void note_summary_settings(Configuration& c, const Json& summary) {
  c.note_setting("seed", text_at(summary, "run_info/random_seed"));
  c.note_setting("dataset", text_at(summary, "metadata/dataset/hf_dataset_name"));
  c.note_setting("scenario", text_at(summary, "metadata/scenario"));
  c.note_setting("API", text_at(summary, "input_config/endpoint/type"));
  for (const Json& model : field_at(summary, "input_config/models/items")) {
    c.note_setting("model", text_at(model, "name"));
  }
  const Json& phase = profiling_phase(summary);
  if (const auto window = number_at(phase, "duration")) {
    c.note_setting("benchmark_duration", to_text(Json(*window)));
  }
  for (const auto& item : phase.items()) {
    const std::string& key = item.key();
    if (key == "concurrency" || key == "requests" || key == "duration") continue;
    c.note_setting("phase " + key, text_at(phase, key));
  }
  for (const Json& dataset : field_at(summary, "input_config/datasets")) {
    for (const char* key : {"path", "dataset", "prompts/isl", "prompts/osl"}) {
      c.note_setting(std::string{"dataset "} + key, text_at(dataset, key));
    }
  }
}

}  // namespace

void add_reference_run(Configuration& c, const Path& folder, const std::string& run_name) {
  const Json json = read_json_file(folder / kSummaryFile);
  const auto mean = [&](const std::string& metric) { return number_at(json, metric + "/avg"); };
  ImportedCounts counts{mean("request_count").value_or(0), 0,
                        mean("context_overflow_count").value_or(0)};
  for (const Json& group : field_at(json, "error_summary")) {
    counts.errors += number_at(group, "count").value_or(0);
  }
  counts.errors = mean("error_request_count").value_or(counts.errors);
  std::vector<InvalidReason> reasons = stated_reasons(json);

  auto e2e = number_at(json, "reprise/headline/e2e_interactivity_p90/value");
  if (exists(folder / kRecordsFile)) {
    ExportedRecords records = read_exported_records(folder / kRecordsFile);
    if (records.successes == counts.successes) {
      counts.errors = std::max(counts.errors, records.errors);
      if (!e2e) e2e = inverse_of_p90(std::move(records.seconds_per_token));
    } else if (json.contains("reprise")) {
      reasons.push_back(
          {"records_incomplete", fmt::format("Its summary counts {} successes, and its records {}.",
                                             counts.successes, records.successes)});
    }
  }
  if (!c.admit(run_name, counts, std::move(reasons))) return;

  auto itl_ms = number_at(json, "full_response_inter_token_latency/p90");
  if (!itl_ms) itl_ms = number_at(json, "inter_token_latency/p90");
  const double tokens = mean("total_isl").value_or(0) + mean("total_osl").value_or(0);
  // Not its total_token_throughput, which counts the idle end of the drain too.
  const double seconds = mean("benchmark_duration").value_or(0);
  if (!itl_ms || *itl_ms <= 0 || seconds <= 0 || tokens <= 0) {
    return c.leave_out(run_name, "it has no P90 ITL or no token counts");
  }
  Measurement m{1000 / *itl_ms, tokens / seconds / std::max(1, c.chips)};
  if (e2e > 0) m.e2e_interactivity = e2e;
  if (const auto ms = number_at(json, "time_to_first_token/p90")) m.ttft_s = *ms / 1000;
  if (const auto hits = mean("total_usage_prompt_cache_read_tokens")) {
    m.cached_share = *hits / tokens;
  }
  m.lanes = number_at(profiling_phase(json), "concurrency");
  c.measurements.push_back(m);
  c.simulated = c.simulated || field_at(json, "reprise/simulated") == true;
  note_summary_settings(c, json);
}

}  // namespace reprise
