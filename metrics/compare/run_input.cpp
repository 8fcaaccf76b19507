// Folders of runs: ours, and the reference harness's.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/json_fields.hpp"
#include "metrics/compare/inputs.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {
namespace {

constexpr int kDeepestRunFolder = 6;

std::optional<Interval> per_chip(const std::optional<Interval>& interval, int chips) {
  if (!interval) return std::nullopt;
  return Interval{interval->low / chips, interval->high / chips};
}

std::optional<std::string> reason_to_leave_out(const Summary& summary) {
  if (summary.partial()) return "it did not finish";
  if (summary.exit_status() != 0) return "it failed";
  if (!summary.headline.interactivity_p90.value || !summary.headline.total_tokens_per_s.value) {
    return "it has no reply with a count of two or more tokens";
  }
  return too_many_failures(static_cast<double>(summary.counts.successes),
                           static_cast<double>(summary.counts.errors));
}

void note_run_settings(Configuration& c, const RunInfo& run) {
  c.note_setting("corpus", run.corpus_name + " " + run.corpus_checksum.substr(0, 12));
  c.note_setting("dataset", run.hf_dataset);
  c.note_setting("seed", std::to_string(run.seed));
  c.note_setting("tokenizer", run.tokenizer_checksum.substr(0, 12));
  c.note_setting("API", run.simulated ? "" : run.endpoint_type);
  for (const std::string& model : run.models) c.note_setting("model", run.simulated ? "" : model);
  const Json settings = settings_json(run.settings);
  for (const auto& item : settings.items()) {
    // These are what the runs of a curve, and simulated configurations, are meant to differ in.
    if (item.key() == "concurrency" || item.key() == "engine") continue;
    c.note_setting(item.key(), item.value().is_null() ? "none" : to_text(item.value()));
  }
}

const Json& profiling_phase(const Json& summary) {
  const Json& phases = field_at(summary, "input_config/phases");
  return phases.is_array() && !phases.empty() ? phases.back() : phases;
}

void add_reference_run(Configuration& c, const Path& file, const std::string& run_name) {
  const Json json = read_json_file(file);
  const auto mean = [&](const std::string& metric) { return number_at(json, metric + "/avg"); };
  auto itl_ms = number_at(json, "full_response_inter_token_latency/p90");
  if (!itl_ms) itl_ms = number_at(json, "inter_token_latency/p90");
  const double tokens = mean("total_isl").value_or(0) + mean("total_osl").value_or(0);
  // Not its total_token_throughput, which counts the idle end of the drain too.
  const std::optional<double> seconds = mean("benchmark_duration");
  auto reason =
      too_many_failures(mean("request_count").value_or(0), mean("error_request_count").value_or(0));
  if (!(itl_ms > 0 && seconds > 0 && tokens > 0)) reason = "it has no P90 ITL or no token counts";
  if (field_at(json, "was_cancelled") == true) reason = "it did not finish";
  if (reason) return c.warnings.push_back(fmt::format("{} is left out: {}", run_name, *reason));

  Measurement m{1000 / *itl_ms, tokens / *seconds / std::max(1, c.chips)};
  if (const auto ms = number_at(json, "time_to_first_token/p90")) m.ttft_s = *ms / 1000;
  if (const auto hits = mean("total_usage_prompt_cache_read_tokens"))
    m.cached_share = *hits / tokens;
  m.lanes = number_at(profiling_phase(json), "concurrency");
  c.measurements.push_back(m);
  c.note_setting("seed", text_at(json, "run_info/random_seed"));
  c.note_setting("dataset", text_at(json, "metadata/dataset/hf_dataset_name"));
  if (const auto window = number_at(profiling_phase(json), "duration")) {
    c.note_setting("benchmark_duration", to_text(Json(*window)));
  }
  for (const Json& model : field_at(json, "input_config/models/items")) {
    c.note_setting("model", text_at(model, "name"));
  }
}

bool holds_run(const Path& folder) {
  return exists(folder / kRunInfoFile) || exists(folder / kSummaryFile);
}

struct FoundFolders {
  std::set<Path> runs;
  std::set<std::pair<double, Path>> described;  // Configurations, in the order of their study.
};

void find_run_folders(const Path& folder, int depth, FoundFolders& found) {
  if (holds_run(folder)) {
    found.runs.insert(folder);
  } else if (depth < kDeepestRunFolder) {
    if (const Path file = folder / kConfigurationFile; exists(file)) {
      found.described.emplace(number_at(read_json_file(file), "position").value_or(0), folder);
    }
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator{folder, unreadable}) {
      if (entry.is_directory()) find_run_folders(entry.path(), depth + 1, found);
    }
  }
}

// The folder that stands for the run, above those that only wrap its files.
Path outer_run_folder(const Path& run) {
  for (const Path& inner : {run.parent_path(), run}) {
    const std::string name = inner.filename();
    const bool repeat = inner == run && name.size() == 8 && name.starts_with("run_0");
    if (repeat || name == "aiperf_artifacts" || name == "profile_runs") return inner.parent_path();
  }
  return run;
}

Configuration& owner_of(std::vector<Configuration>& all, const Path& run, const Path& top) {
  const Path outer = outer_run_folder(run);
  const Path described = outer.parent_path() / kConfigurationFile;
  const bool alone = outer.native().size() <= top.native().size();
  Configuration owner;
  if (exists(described)) owner = configuration_from(read_json_file(described), described);
  if (alone) {
    owner.name = outer.filename();
  } else if (owner.name.empty()) {
    owner.name =
        outer.parent_path() == top ? top.filename() : outer.parent_path().lexically_relative(top);
  }
  const std::size_t before = all.size();
  Configuration& known = configuration_named(all, owner.name);
  if (all.size() > before) known = owner;
  return known;
}

}  // namespace

std::optional<std::string> too_many_failures(double successes, double failures) {
  if (failures <= 0.1 * (successes + failures)) return std::nullopt;
  return fmt::format("{} of its {} requests failed", failures, successes + failures);
}

void add_run(Configuration& c, const Summary& summary, const std::string& run_name) {
  if (const auto reason = reason_to_leave_out(summary)) {
    return c.warnings.push_back(fmt::format("{} is left out: {}", run_name, *reason));
  }
  const auto warn = [&](const std::string& text) { c.warnings.push_back(run_name + ": " + text); };
  const Headline& h = summary.headline;
  if (c.chips == 0 && c.measurements.empty()) c.chips = summary.run.chips;
  const int chips = std::max(1, summary.run.chips > 0 ? summary.run.chips : c.chips);
  Measurement m{*h.interactivity_p90.value, *h.total_tokens_per_s.value / chips,
                h.interactivity_p90.interval, per_chip(h.total_tokens_per_s.interval, chips)};
  if (h.ttft_p90_ms.value) m.ttft_s = *h.ttft_p90_ms.value / 1000;
  if (const auto hit = h.cache_hit.value ? h.cache_hit.value : summary.server.cache_hit) {
    m.cached_share = *hit * h.input_tokens_per_s.value.value_or(0) / *h.total_tokens_per_s.value;
  }
  m.lanes = summary.run.concurrency;
  c.measurements.push_back(m);
  c.simulated = c.simulated || summary.run.simulated;
  note_run_settings(c, summary.run);

  if (chips != std::max(1, c.chips)) {
    c.per_chip = true;
    warn(fmt::format("it ran on {} chips, unlike the others", chips));
  }
  if (summary.client_limited) warn("the client was the limit, not the server");
  if (summary.counts.errors > 0) warn(fmt::format("{} requests failed", summary.counts.errors));
  // A run in virtual time has no server, and so no counters.
  if (c.acceptance_length && !summary.run.urls.empty()) {
    const auto problem =
        acceptance_mismatch(*c.acceptance_length, summary.server.acceptance_length);
    if (problem) warn(*problem);
  }
}

std::vector<Configuration> read_run_folders(const Path& folder) {
  const Path top = canonical(folder);
  FoundFolders found;
  find_run_folders(top, 0, found);
  std::vector<Configuration> all;
  // One whose server never started has no run, and must not go unnoticed.
  for (const auto& [position, described] : found.described) owner_of(all, described / "c1", top);
  for (const Path& run : found.runs) {
    Configuration& owner = owner_of(all, run, top);
    const std::string name = outer_run_folder(run).filename();
    if (exists(run / kRunInfoFile)) {
      add_run(owner, summarize(run), name);
    } else {
      add_reference_run(owner, run / kSummaryFile, name);
    }
  }
  for (Configuration& c : all) {
    if (c.measurements.empty() && c.warnings.empty()) c.warnings.emplace_back("it has no run");
  }
  return all;
}

}  // namespace reprise
