// Which runs of the two sides stand beside each other, and what else differs between them.
#include "metrics/diff/diff.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/inputs.hpp"
#include "base/json_fields.hpp"
#include "metrics/diff/diff_page.hpp"
#include "metrics/summary/repeats.hpp"

namespace reprise {
namespace {

struct PointKey {
  std::string series;  // A study's configuration, and a grid's lengths.
  std::size_t concurrency = 0;
  std::optional<double> session_rate;
  auto operator<=>(const PointKey&) const = default;

  std::string label() const {
    return series + (series.empty() ? "" : ", ") +
           (session_rate ? session_rate_text(*session_rate)
                         : fmt::format("concurrency {}", concurrency));
  }
};

using SidePoints = std::map<PointKey, std::vector<Path>>;

SidePoints points_of(const std::vector<Path>& runs) {
  SidePoints points;
  std::set<std::string> series;
  for (const Path& run : runs) {
    const Path described =
        std::filesystem::absolute(run / "").parent_path().parent_path() / kConfigurationFile;
    const std::string name = exists(described) ? text_at(read_json_file(described), "name") : "";
    const RunInfo info = load_run_info(run);
    points[{name, info.concurrency, info.settings.session_rate}].push_back(run);
    series.insert(name);
  }
  if (series.size() > 1) return points;
  // One configuration stands beside the other side's, whatever their names.
  SidePoints unnamed;
  for (auto& [key, folders] : points)
    unnamed[{"", key.concurrency, key.session_rate}] = std::move(folders);
  return unnamed;
}

std::map<std::string, std::string> setting_texts(const RunInfo& run) {
  std::map<std::string, std::string> texts{
      {"corpus",
       run.fixed_length() ? "" : run.corpus_name + " " + run.corpus_checksum.substr(0, 12)},
      {"random_seed", std::to_string(run.seed)},
      {"url", fmt::format("{}", fmt::join(run.urls, ", "))},
      {"model", fmt::format("{}", fmt::join(run.models, ", "))},
      {"endpoint_type", run.endpoint_type},
      {"tokenizer",
       std::string{trimmed(run.tokenizer_name + " " + run.tokenizer_checksum.substr(0, 12))}},
      {"scenario", run.scenario},
      {"chips", run.chips > 0 ? std::to_string(run.chips) : ""},
      {"simulated", run.simulated ? "true" : "false"},
      {"reprise_version", run.version}};
  const Json settings = settings_json(run.settings);
  for (const auto& item : settings.items()) {
    if (item.key() != "engine") texts[item.key()] = text_at(settings, item.key());
  }
  for (const auto& [key, value] : run.settings.engine) texts[key] = value;
  return texts;
}

void note_settings(const RunInfo& before, const RunInfo& after, Diff& diff) {
  auto earlier = setting_texts(before);
  auto later = setting_texts(after);
  for (const auto& entry : later) earlier[entry.first];
  for (const auto& [name, text] : earlier) {
    if (text != later[name] && std::ranges::count(diff.settings, name, &SettingDiff::name) == 0) {
      diff.settings.push_back({name, text, later[name]});
    }
  }
}

struct SideRuns {
  std::vector<RunTurns> sound;
  std::vector<Summary> broken;
  std::vector<RunTurns> overloaded;  // Those of the broken that fell behind their sessions.
  std::string fault;                 // Of the first that is broken.
};

SideRuns load_side(const std::vector<Path>& folders, const char* side, Diff& diff) {
  SideRuns runs;
  for (Repeats::Run& run : summarize_runs(folders).runs) {
    Summary& summary = run.summary;
    const std::string name = fmt::format("The run {} the change, {},", side, as_named(run.folder));
    diff.simulated = diff.simulated || summary.run.simulated;
    if (summary.usable() || summary.stopped_early()) {
      runs.sound.emplace_back(run.folder, summary.run);
      if (summary.client_limited)
        diff.warnings.push_back(name +
                                " was limited by the client, so a change may be the client's.");
      if (!summary.diagnostics.cache.impossible) continue;
      diff.warnings.push_back(name +
                              " counts cache hits that are impossible, so they are left out.");
      for (RunTurn& turn : runs.sound.back().turns) turn.sample.cached = {};
      continue;
    }
    const std::string words = name + " is not valid. " + summary.invalid_reasons.front().words;
    diff.warnings.push_back(words);
    if (runs.fault.empty()) runs.fault = words;
    if (summary.invalid_reasons.front().code == kOverloadReason && !summary.partial()) {
      runs.overloaded.emplace_back(run.folder, summary.run);
    }
    runs.broken.push_back(std::move(summary));
  }
  return runs;
}

// An interrupt, a kill, a full disk, a lost rank or a damaged file says nothing of the server. Nor
// does the simulator's limit on requests, which the faster engine reaches first.
bool server_broke(const Summary& summary) {
  const RunInfo& run = summary.run;
  return run.abort_cause == AbortCause::server && run.ending != Ending::interrupted &&
         run.ending != Ending::running && summary.records_lost == 0;
}

double risk_of_a_look(double risk, const RunInfo& run) {
  return risk / 2 / static_cast<double>(std::max<std::size_t>(look_times(run.window).size(), 1));
}

PointDiff diff_folders(const std::vector<Path>& earlier, const std::vector<Path>& later,
                       double risk, Diff& diff) {
  const SideRuns before = load_side(earlier, "before", diff);
  const SideRuns after = load_side(later, "after", diff);
  note_settings(load_run_info(earlier.front()), load_run_info(later.front()), diff);
  PointDiff point{.concurrency = load_run_info(later.front()).concurrency,
                  .fault = before.sound.empty() ? before.fault : after.fault};
  if (!before.sound.empty() && !after.sound.empty()) {
    // The verdict on a run that stopped early is one of several looks at it.
    const RunInfo& run = after.sound.front().run;
    diff.stopped_early = diff.stopped_early || run.decided_after;
    point = diff_point(before.sound, after.sound, diff.threshold,
                       run.decided_after ? risk_of_a_look(risk, run) : risk / 2);
  }
  if (before.broken.empty() && std::ranges::any_of(after.broken, server_broke)) {
    // Near capacity the least noise decides which run is called overloaded.
    const bool by_chance =
        after.overloaded.size() == after.broken.size() &&
        diff_point(before.sound, after.overloaded, diff.threshold, risk / 2).verdict !=
            Verdict::worse;
    if (!by_chance) {
      point.verdict = Verdict::worse;
      point.fault = after.fault;
    } else if (point.verdict != Verdict::worse) {
      point.verdict = Verdict::unclear;
      point.fault = after.fault + " The run before it was not surely better.";
    }
  }
  point.untested = !before.sound.empty() && after.sound.empty();
  return point;
}

}  // namespace

bool Diff::tested() const {
  const auto has_figures = [](const PointDiff& point) { return !point.figures.empty(); };
  return verdict == Verdict::worse || (std::ranges::any_of(points, has_figures) &&
                                       std::ranges::none_of(points, &PointDiff::untested));
}

std::function<std::optional<std::string>(const Path&, Duration)> look_for_verdict(
    const std::vector<Path>& baseline, double threshold, std::size_t points) {
  Diff ignored;
  const auto before = std::make_shared<SideRuns>(load_side(baseline, "before", ignored));
  if (before->sound.empty()) throw InputError{before->fault, "Run the baseline again."};
  return [=](const Path& folder, Duration seen) -> std::optional<std::string> {
    const RunInfo run = load_run_info(folder);
    if (to_seconds(seen) > before->sound.front().seconds) return std::nullopt;
    const PointDiff point =
        diff_point(before->sound, {RunTurns{folder, run}}, threshold,
                   risk_of_a_look(kDiffRisk / static_cast<double>(points), run), to_seconds(seen));
    // One hiccup of the machine can move all of a few requests.
    constexpr std::size_t kFewestRequests = 50;
    if (point.pairs + point.only_after < kFewestRequests) return std::nullopt;
    // A cache fills and sessions grow, so a loss may yet come where the start shows none.
    const bool decided = point.verdict == Verdict::worse ||
                         (point.verdict != Verdict::unclear && seen >= run.window / 5);
    if (!decided) return std::nullopt;
    return fmt::format("after {:.0f} s, the verdict against its baseline was {}", to_seconds(seen),
                       name_of(point.verdict));
  };
}

Diff diff_runs(const std::vector<Path>& before, const std::vector<Path>& after, double threshold) {
  Diff diff{threshold, Verdict::same};
  const SidePoints earlier = points_of(before);
  SidePoints later = points_of(after);
  if (earlier.size() == 1 && later.size() == 1)
    later = {{earlier.begin()->first, later.begin()->second}};
  std::vector<PointKey> common;
  for (const auto& [key, folders] : earlier) {
    if (later.contains(key)) {
      common.push_back(key);
    } else {
      diff.warnings.push_back(fmt::format("Only the side before the change has {}.", key.label()));
    }
  }
  for (const auto& [key, folders] : later) {
    if (!earlier.contains(key))
      diff.warnings.push_back(fmt::format("Only the side after the change has {}.", key.label()));
  }
  if (common.empty()) {
    throw InputError{"the two sides have no concurrency in common",
                     "Run both at the same --concurrency or --session-rate, or set their curves "
                     "side by side with "
                     "reprise compare."};
  }
  for (const PointKey& key : common) {
    PointDiff& point = diff.points.emplace_back(diff_folders(
        earlier.at(key), later.at(key), kDiffRisk / static_cast<double>(common.size()), diff));
    point.label = key.label();
    point.session_rate = key.session_rate;
    diff.verdict = std::min(diff.verdict, point.verdict);
  }
  for (PointDiff& point : diff.points) {
    if (diff.verdict != Verdict::better || !(point.untested || point.has_losses)) continue;
    diff.verdict = Verdict::unclear;
    diff.warnings.push_back(fmt::format("It is better at some loads, but at {} it {}.", point.label,
                                        point.untested ? "was not tested" : "shows a loss"));
    if (point.verdict == Verdict::same) point.verdict = Verdict::unclear;
  }
  return diff;
}

}  // namespace reprise
