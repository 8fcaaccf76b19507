#include "tools/cli/baseline_flags.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/inputs.hpp"
#include "base/json_fields.hpp"
#include "base/progress.hpp"
#include "metrics/summary/repeats.hpp"
#include "replay/run/live/request_options.hpp"
#include "replay/run/workload/result_folder.hpp"
#include "replay/studies/calibration/server_facts.hpp"
#include "tools/cli/print_diff.hpp"

namespace reprise {
namespace {

// A saved setting has its flag's name. Of these, the saved null is the flag's "none".
bool takes_none(const std::string& setting) {
  return setting == "failed_request_threshold" || setting == "num_dataset_entries" ||
         setting == "warmup_grace_period" || setting.ends_with("idle_gap_cap_seconds");
}

void supply_settings(Flags& flags, const Json& settings) {
  for (const auto& item : settings.items()) {
    if (item.value() == false ||
        (item.value().is_string() && text_at(settings, item.key()).empty()) ||
        (item.value().is_null() && !takes_none(item.key())))
      continue;
    flags.supply("--" + replaced(item.key(), "_", "-"),
                 {item.value().is_null() ? "none" : text_at(settings, item.key())});
  }
}

// Those of the client that change what a server is sent, or how its replies are timed.
void supply_client(Flags& flags, const RunInfo& run, const RunSettings::Client& client) {
  supply_settings(flags, {{"endpoint_type", run.endpoint_type},
                          {"tokenizer", run.tokenizer_name == "server" ? "" : run.tokenizer_name},
                          {"token_ids", client.token_ids},
                          {"use_legacy_max_tokens", client.use_legacy_max_tokens},
                          {"batch_reads", client.batch_reads},
                          {"extra_inputs", public_fields(client.extra_inputs)}});
  if (!client.session_headers.empty()) flags.supply("--session-header", client.session_headers);
}

// A saved key would override what the typed flags describe, so those keys are left to them.
void supply_engine(Flags& flags, const RunSettings& saved) {
  static const std::set<std::string> of_model{"bytes_per_token", "sliding_window", "window_share",
                                              "state_size"};
  static const std::set<std::string> of_estimate{"kv_capacity",
                                                 "max_model_len",
                                                 "step_ms",
                                                 "batch_ms",
                                                 "prefill_ms",
                                                 "mixed_ms",
                                                 "prefill_us_per_token",
                                                 "prefill_ns_per_pair",
                                                 "decode_us_per_token",
                                                 "decode_ns_per_pair",
                                                 "fitted_batch",
                                                 "fitted_context",
                                                 "fitted_miss",
                                                 "estimate_error"};
  if (flags.given("--engine-profile") || flags.given("--calibrate")) return;
  const double bytes = engine_number(saved, "bytes_per_token");
  for (const auto& [key, value] : saved.engine) {
    if (flags.given("--model-config") && of_model.contains(key)) continue;
    if (flags.given("--hardware") && of_estimate.contains(key)) continue;
    // The memory stays, though another model or KV type fits more tokens into it.
    const bool in_bytes = flags.given("--model-config") && bytes > 0 && key.ends_with("capacity");
    supply_settings(
        flags, {{key, in_bytes ? fmt::format("{:.0f}B", bytes * parse_number(value)) : value}});
  }
}

}  // namespace

void BaselineFlags::define(Flags& flags) {
  flags_ = flags;
  flags.section("Against a baseline");
  flags.option("--baseline", named_, "RUN",
               "Repeat this run's load, and stop once a verdict is known");
  flags.parsed("--fail-if-worse", "2%", "The threshold (2%). Given, a verdict of worse exits 1",
               [this](const std::string& typed) { threshold_ = parse_threshold(typed); });
  flags.section("");
  flags.toggle("--no-stop-early", whole_window_, "With --baseline: run the whole window");
}

void BaselineFlags::supply(bool live) {
  if (!named_ || !flags_) {
    if (!threshold_ && !whole_window_) return;
    throw InputError{"--fail-if-worse and --no-stop-early need a run to compare with",
                     "Add --baseline RUN."};
  }
  runs_ = runs_below(*named_);
  const RunInfo run = load_run_info(runs_.front());
  RunSettings workload = run.settings;
  workload.client.reset();
  workload.engine.clear();
  Json settings = settings_json(workload);
  settings.erase("public_dataset");
  if (run.fixed_length()) settings.erase("num_dataset_entries");
  settings.update({{"random_seed", run.seed},
                   {"scenario", run.scenario},
                   {"unsafe_override", !run.broken_locks.empty()}});
  if (live) settings["chips"] = run.chips;
  supply_settings(*flags_, settings);
  supply_corpus(run);
  if (live && run.settings.client) supply_client(*flags_, run, *run.settings.client);
  if (!live) supply_engine(*flags_, run.settings);
}

void BaselineFlags::supply_chips(std::int64_t workers) {
  if (!named_ || !flags_ || flags_->given("--chips")) return;
  const RunInfo run = load_run_info(runs_.front());
  if (run.chips == 0) return;
  const std::int64_t before = run.simulated
                                  ? std::llround(engine_number(run.settings, "workers", 1) +
                                                 engine_number(run.settings, "prefill_workers"))
                                  : server_facts(runs_.front(), run).applied_to({}).all_workers();
  // A real server may have more workers than its metrics show.
  if (workers == before || (run.simulated && before > 0 && run.chips * workers % before == 0)) {
    return flags_->supply("--chips", {std::to_string(run.chips * workers / before)});
  }
  note("The baseline's chips may be for other workers. Give --chips for figures per chip.");
}

void BaselineFlags::supply_corpus(const RunInfo& run) {
  if (!flags_ || run.fixed_length()) return;
  for (const char* source : {"--input-file", "--public-dataset", "--hf-weka-dataset"}) {
    if (flags_->given(source)) return;
  }
  const std::string& dataset = run.settings.public_dataset;
  if (!dataset.empty() && dataset != "weka_hf")
    return flags_->supply("--public-dataset", {dataset});
  if (!run.hf_dataset.empty()) return flags_->supply("--hf-weka-dataset", {run.hf_dataset});
  std::vector<std::string> inputs = remembered_corpus(run.corpus_checksum);
  for (const Path& beside : {Path{"."}, runs_.front() / ".."}) {
    const Path file = beside / Path{run.corpus_name}.filename();
    if (inputs.empty() && file.has_filename() && exists(file)) inputs = {file};
  }
  if (inputs.empty()) {
    throw InputError{{as_named(runs_.front())},
                     "its corpus, " + printable(run.corpus_name) + ", is not to be found",
                     "Name it with --input-file."};
  }
  flags_->supply("--input-file", inputs);
}

void BaselineFlags::prepare(const Corpus& corpus, WorkloadSettings& workload, const Path& folder,
                            bool single) const {
  if (!named_) return;
  const RunInfo run = load_run_info(runs_.front());
  if (corpus.checksum != run.corpus_checksum) {
    throw InputError{
        {*named_},
        "it replayed another corpus: " + printable(run.corpus_name) + ", with the checksum " +
            printable(run.corpus_checksum.substr(0, 12)),
        "Give the same traces and limits, or run without --baseline and use reprise diff."};
  }
  std::error_code absent;
  if (equivalent(folder, *named_, absent))
    throw InputError{{folder}, "it is the baseline itself", "Give another -o."};
  // Runs from before peak_context was saved released their lanes together.
  workload.staggers = run.peak_context > 0;
  auto look = look_for_verdict(runs_, threshold_.value_or(kDefaultThreshold));
  if (single && !whole_window_) workload.look = std::move(look);
}

int BaselineFlags::conclude(const Path& folder, bool json) const {
  const std::vector<Path> runs = runs_below(folder);
  int status = 0;
  for (const Path& run : runs) {
    const Summary summary = summarize(run);
    for (const std::string& warning : summary.warnings)
      note("Warning: " + printable(warning, 1000));
    if (summary.target) note("Target: " + summary.target->words);
    status = std::max(status, summary.exit_status());
  }
  const Diff diff = diff_runs(runs_, runs, threshold_.value_or(kDefaultThreshold));
  print_diff(diff, json);
  note(fmt::format("The result is in {}, and the verdict's page is {}", folder.string(),
                   save_diff(diff, folder).string()));
  if (status != 0 || !diff.tested()) return 1;
  return threshold_ ? gate_status(diff) : 0;
}

}  // namespace reprise
