#include "metrics/summary/repeats.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/inputs.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "metrics/summary/figure_json.hpp"
#include "metrics/summary/intervals.hpp"

namespace reprise {
namespace {

// Seeds are what repeats may differ in.
Json setting_of(const RunInfo& run) {
  RunSettings settings = run.settings;
  std::erase_if(settings.engine, [](const auto& entry) { return entry.first == "jitter_seed"; });
  return settings_json(settings);
}

void check_repeats(const Repeats::Run& earlier, const Repeats::Run& later) {
  const RunInfo& a = earlier.summary.run;
  const RunInfo& b = later.summary.run;
  if (std::filesystem::equivalent(earlier.folder, later.folder)) {
    throw InputError{{later.folder}, "named twice", "Name each run once."};
  }
  const char* differs = a.concurrency != b.concurrency ? "concurrency"
                        : a.window != b.window         ? "duration"
                        : a.models != b.models         ? "model"
                        : a.corpus_checksum != b.corpus_checksum && !a.fixed_length() ? "corpus"
                        : setting_of(a) != setting_of(b) || a.chips != b.chips ? "list of settings"
                        : a.endpoint_type != b.endpoint_type                   ? "API"
                        : a.tokenizer_checksum != b.tokenizer_checksum         ? "tokenizer"
                        : a.simulated != b.simulated                           ? "kind of server"
                                                                               : nullptr;
  if (differs == nullptr) return;
  throw InputError{{later.folder},
                   fmt::format("no repeat of {}: its {} differs", earlier.folder.string(), differs),
                   "Name runs of one setting, or set these side by side with `reprise compare`."};
}

Figure across_runs(const std::vector<Repeats::Run>& runs, const HeadlineField& field) {
  std::vector<double> values;
  for (const Repeats::Run& run : runs) {
    const std::optional<double> value = (run.summary.headline.*field.figure).value;
    if (run.counts() && value) values.push_back(*value);
  }
  Figure mean = mean_with_interval(values);
  if (auto& range = mean.interval) {
    range->low = std::max(range->low, 0.0);
    if (field.share) range->high = std::min(range->high, 1.0);
  }
  return mean;
}

}  // namespace

int Repeats::exit_status() const { return std::ranges::all_of(runs, &Run::counts) ? 0 : 1; }

std::vector<Path> runs_below(const Path& named) {
  const Path folder = unpacked_input(named);
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::exists(folder / kRunInfoFile, ignored)) return {folder};
  std::vector<Path> runs;
  for (fs::recursive_directory_iterator at{folder, ignored}; at != end(at); at.increment(ignored)) {
    const bool is_run = fs::exists(at->path() / kRunInfoFile, ignored);
    if (is_run) runs.push_back(at->path());
    if (is_run || at.depth() == 2 || at->path().filename() == kEarlierFolder) {
      at.disable_recursion_pending();
    }
  }
  std::sort(runs.begin(), runs.end());
  return runs.empty() ? std::vector{folder} : runs;
}

std::vector<Path> runs_below(const std::vector<Path>& named) {
  std::vector<Path> runs;
  for (const Path& one : named) std::ranges::copy(runs_below(one), std::back_inserter(runs));
  return runs;
}

std::string repeat_name(std::size_t index) { return fmt::format("run_{:04}", index + 1); }

void check_repeats(std::size_t count) {
  require(count >= 1 && count <= 9'999, fmt::format("--num-profile-runs {} is out of range", count),
          "Give 1 to 9,999.");
}

Repeats summarize_runs(const std::vector<Path>& folders) {
  Repeats repeats;
  for (const Path& folder : folders) {
    Repeats::Run run{folder, summarize(folder)};
    for (const Repeats::Run& earlier : repeats.runs) check_repeats(earlier, run);
    repeats.runs.push_back(std::move(run));
  }
  for (const HeadlineField& field : kHeadlineFields) {
    repeats.headline.*field.figure = across_runs(repeats.runs, field);
  }
  return repeats;
}

std::string repeats_screen(const Repeats& repeats) {
  const bool simulated = !repeats.runs.empty() && repeats.runs[0].summary.run.simulated;
  const std::string title = count_text(std::ranges::count_if(repeats.runs, &Repeats::Run::counts),
                                       simulated ? "simulated run" : "run");
  std::vector<std::vector<std::string>> rows{{title, "mean", "95% interval across runs"}};
  for (const HeadlineField& field : kHeadlineFields) {
    if (field.figure == &Headline::ideal_cache_hit) continue;  // It would read as a second ceiling.
    rows.push_back(figure_row(field.label, repeats.headline.*field.figure, field.share));
  }
  std::string out = text_table(rows);
  for (const Repeats::Run& run : repeats.runs) {
    const Summary& summary = run.summary;
    const std::string name = as_named(run.folder) + ": ";
    if (!summary.valid()) {
      out += paragraph(run.counts() ? "NOT VALID" : "Left out",
                       name + summary.invalid_reasons.front().words);
    }
    if (summary.target) out += paragraph("Target", name + summary.target->words);
    if (run.counts() && !summary.warnings.empty()) {
      out += paragraph("Warning", name + summary.warnings.front());
    }
  }
  return out;
}

std::string repeats_json(const Repeats& repeats) {
  Json json{{"headline", headline_json(repeats.headline)}, {"runs", Json::array()}};
  for (const Repeats::Run& run : repeats.runs) {
    json["runs"].push_back({{"folder", as_named(run.folder)},
                            {"counted", run.counts()},
                            {"valid", run.summary.valid()},
                            {"simulated", run.summary.run.simulated},
                            {"warnings", run.summary.warnings},
                            {"headline", headline_json(run.summary.headline)}});
  }
  return to_text(json, 2) + '\n';
}

}  // namespace reprise
