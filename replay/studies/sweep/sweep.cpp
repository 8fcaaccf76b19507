#include "replay/studies/sweep/sweep.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "base/json_fields.hpp"
#include "base/progress.hpp"
#include "base/sha256.hpp"
#include "base/wording.hpp"
#include "metrics/diff/diff_page.hpp"
#include "metrics/summary/repeats.hpp"
#include "replay/studies/sweep/deployed.hpp"
#include "replay/studies/sweep/sweep_page.hpp"

namespace reprise {
namespace {

using GridLengths = std::optional<std::pair<Tokens, Tokens>>;

struct SweepInterrupted {};

std::vector<GridLengths> grid_of(const SweepSettings& s) {
  std::set<GridLengths> grid;
  for (const Tokens isl : s.isl) {
    for (const Tokens osl : s.osl) grid.emplace(std::pair{isl, osl});
  }
  return grid.size() > 1 ? std::vector(grid.begin(), grid.end()) : std::vector<GridLengths>(1);
}

bool holds_finished_run(const Path& folder) {
  if (!exists(folder / kSummaryFile) || !exists(folder / kRunInfoFile)) return false;
  const Ending ending = load_run_info(folder).ending;
  return ending == Ending::completed || ending == Ending::stopped_early;
}

bool holds_finished_runs(const Path& folder) {
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator{folder, missing}) {
    if (entry.is_directory() && holds_finished_run(entry.path())) return true;
  }
  return false;
}

// Absent if the run must be made, or made again.
std::optional<Summary> usable_run(const Path& folder, const WorkloadSettings& workload) try {
  if (!holds_finished_run(folder)) return std::nullopt;
  Summary summary = summarize(folder);
  if (summary.usable()) return summary;
  // One that stopped early must answer today's question too.
  if (summary.stopped_early() && workload.look &&
      workload.look(folder, summary.run.decided_after.value_or(Duration{}))) {
    return summary;
  }
  note(fmt::format("Running {} again. {}", folder.string(), summary.invalid_reasons.front().words));
  return std::nullopt;
} catch (const InputError& error) {
  note(fmt::format("Running {} again: {}", folder.string(), error.problem));
  return std::nullopt;
}

class Sweeper {
 public:
  explicit Sweeper(const SweepSettings& settings)
      : s_{&settings},
        result_{.slo = settings.slo, .levels = settings.levels, .threshold = settings.threshold} {}

  SweepResult run() {
    const std::vector<GridLengths> grid = grid_of(*s_);
    for (const Deployment& deployment : s_->deployments) {
      for (const GridLengths& lengths : grid)
        result_.series.push_back(prepare(deployment, lengths));
    }
    try {
      auto series = result_.series.begin();
      for (const Deployment& deployment : s_->deployments) {
        Deployed deployed{deployment, s_->target, s_->folder / deployment.folder / "server.log",
                          s_->reset_cache, s_->sharing};
        for (std::size_t i = 0; i < grid.size(); ++i) run_series(*series++, deployment, deployed);
      }
      result_.finished = true;
    } catch (const SweepInterrupted&) {
      note("The sweep was interrupted.");
    }
    result_.add_verdicts(s_->folder);
    for (const SweepSeries& series : result_.series) {
      if (series.diff) save_diff(*series.diff, s_->folder / series.folder);
    }
    save();
    return result_;
  }

 private:
  WorkloadSettings workload_of(const SweepSeries& series) const {
    WorkloadSettings workload = s_->workload;
    workload.concurrency.reset();
    workload.chips = series.configuration.chips;
    if (series.lengths)
      std::tie(workload.fixed_length->in, workload.fixed_length->out) = *series.lengths;
    return workload;
  }

  const Corpus& corpus_of(const SweepSeries& series) {
    if (!corpora_.contains(series.lengths))
      corpora_.emplace(series.lengths, load_workload(workload_of(series)));
    return corpora_.at(series.lengths);
  }

  // Of all that could change a run's figures, but its concurrency.
  std::string fingerprint(const SweepSeries& series, const Deployment& d) {
    const RunInfo info = describe_run(corpus_of(series), workload_of(series));
    Json json{to_text(settings_json(info.settings)),
              info.corpus_checksum,
              info.seed,
              info.chips,
              info.scenario,
              or_null(series.configuration.draft_length)};
    if (d.engine) return sha256_hex(to_text(json) + to_yaml(*d.engine));
    const TargetSettings target = target_of(d, s_->target);
    for (const Url& url :
         assume_server(target_of(filled_in(d, "{port}", "1"), s_->target)).target.urls) {
      json.push_back(url.endpoint());
    }
    json.push_back(Json::array({target.models, target.tokenizer, target.endpoint_type,
                                s_->reset_cache, d.command.arguments, d.command.variables}));
    return sha256_hex(to_text(json) + to_text(settings_json(saved_settings(target))));
  }

  SweepSeries prepare(const Deployment& deployment, const GridLengths& lengths) {
    SweepSeries series{deployment.configuration, deployment.configuration.name, lengths,
                       deployment.folder};
    Configuration& c = series.configuration;
    if (c.chips == 0) c.chips = s_->workload.chips;
    if (lengths) {
      const std::string shape = fmt::format("{}x{}", lengths->first.n, lengths->second.n);
      series.folder /= shape;
      c.name += (c.name.empty() ? "" : " ") + shape;
      c.family += " " + shape;
    }
    const Path folder = s_->folder / series.folder;
    const Path file = folder / kConfigurationFile;
    Json json = configuration_json(c);
    json["position"] = result_.series.size();
    json["fingerprint"] = fingerprint(series, deployment);
    if (holds_finished_runs(folder) &&
        (!exists(file) || field_at(read_json_file(file), "fingerprint") != json["fingerprint"])) {
      throw InputError{{folder},
                       "it holds runs of another workload, server, chip count or other settings",
                       "Give another -o, or the same flags as before to resume."};
    }
    write_file(file, to_text(json, 2) + "\n");
    return series;
  }

  void run_series(SweepSeries& series, const Deployment& deployment, Deployed& deployed) {
    const auto& list = deployment.concurrency.empty() ? s_->concurrency : deployment.concurrency;
    try {
      for (const std::size_t lanes : std::set(list.begin(), list.end()))
        measure(series, deployed, lanes);
      if (list.empty()) {
        search_capacity(s_->search,
                        [&](std::size_t lanes) { return measure(series, deployed, lanes); });
      }
    } catch (const std::runtime_error& error) {
      if (result_.series.size() == 1 && series.points.empty()) throw;
      series.error = error.what();
      note(fmt::format("Stopped early: {}", error.what()));
    }
  }

  void set_look(WorkloadSettings& workload, const SweepSeries& series, std::size_t lanes) const {
    if (!s_->threshold) {
      const double risk =
          kDiffRisk /
          static_cast<double>(look_times(workload.window.length.value_or(Duration{})).size() + 1);
      workload.look = [this, risk](const Path& folder,
                                   Duration seen) -> std::optional<std::string> {
        const std::optional<SloLimit> missed = surely_missed(s_->slo, folder, risk);
        if (!missed) return std::nullopt;
        return fmt::format("after {:.0f} s, it surely missed {}", to_seconds(seen), missed->text());
      };
      return;
    }
    const std::vector<SweepPoint>& baseline = result_.baseline_of(series).points;
    const auto twin = std::ranges::find(baseline, lanes, &SweepPoint::lanes);
    if (twin == baseline.end() || !twin->summary.usable()) return;
    workload.look = look_for_verdict({s_->folder / twin->folder}, *s_->threshold, baseline.size());
  }

  Judgement measure(SweepSeries& series, Deployed& deployed, std::size_t lanes) {
    const Path name = series.folder / fmt::format("c{}", lanes);
    const Path folder = s_->folder / name;

    WorkloadSettings workload = workload_of(series);
    workload.concurrency = lanes;
    if (s_->stop_early) set_look(workload, series, lanes);
    const std::optional<Summary> kept = usable_run(folder, workload);
    const Summary summary = kept ? *kept : deployed.run(corpus_of(series), workload, folder);
    if (summary.run.ending == Ending::interrupted) throw SweepInterrupted{};
    Judgement judgement = judge_run(s_->slo, summary, folder);
    series.add({name, summary, judgement});
    // Saving takes longer than a small simulated run.
    if (std::chrono::steady_clock::now() - saved_at_ > std::chrono::seconds{1}) save();

    const char* verdict = s_->slo.limits.empty() ? ""
                          : judgement.met        ? ": meets the target"
                                                 : ": misses the target";
    note(fmt::format("{}{}: {} tokens/s per user and {} ms to the first token at P90{}",
                     name.string(), kept ? " (kept from before)" : "",
                     figure_text(summary.headline.interactivity_p90.value),
                     figure_text(summary.headline.ttft_p90_ms.value),
                     summary.stopped_early() ? ": stopped early"
                     : judgement.failed      ? ": not valid"
                                             : verdict));
    return judgement;
  }

  void save() {
    saved_at_ = std::chrono::steady_clock::now();
    write_file(s_->folder / kSweepFile, sweep_json(result_));
    page::write(sweep_page(result_), s_->folder);
  }

  const SweepSettings* s_;
  SweepResult result_;
  std::chrono::steady_clock::time_point saved_at_;
  std::map<GridLengths, Corpus> corpora_;
};

}  // namespace

SweepResult run_sweep(const SweepSettings& settings) { return Sweeper{settings}.run(); }

}  // namespace reprise
