#include "replay/studies/sweep/sweep.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cmath>
#include <map>
#include <set>

#include "base/cores.hpp"
#include "base/json_fields.hpp"
#include "base/progress.hpp"
#include "base/sha256.hpp"
#include "base/wording.hpp"
#include "metrics/diff/diff_page.hpp"
#include "metrics/summary/repeats.hpp"
#include "replay/schedule/sessions.hpp"
#include "replay/studies/sweep/capacity_plan.hpp"
#include "replay/studies/sweep/deployed.hpp"
#include "replay/studies/sweep/design_space.hpp"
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
    if (!entry.is_directory()) continue;
    if (holds_finished_run(entry.path()) || holds_finished_run(entry.path() / repeat_name(0)))
      return true;
  }
  return false;
}

// Absent if the run must be made, or made again.
std::optional<Summary> usable_run(const Path& folder, const WorkloadSettings& workload) try {
  if (!holds_finished_run(folder)) return std::nullopt;
  Summary summary = summarize(folder);
  if (summary.usable() || summary.overloaded()) return summary;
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
        result_{.slo = settings.slo,
                .levels = settings.levels,
                .threshold = settings.threshold,
                .price_basis = settings.price_basis,
                .team = settings.team,
                .rule = settings.rule} {}

  SweepResult run() {
    const std::vector<GridLengths> grid = grid_of(*s_);
    std::vector<const Deployment*> plain;
    for (const Deployment& deployment : s_->deployments)
      (deployment.combination ? designs_ : plain).push_back(&deployment);
    for (const Deployment* deployment : plain) {
      for (const GridLengths& lengths : grid)
        result_.series.push_back(prepare(*deployment, lengths));
    }
    for (const Deployment* design : designs_) design_series_.push_back(prepare(*design, {}));
    if (!s_->session_rates.empty())
      result_.session_s = mean_session_seconds(corpora_.at({}).plans, s_->workload.lanes);
    if (result_.team) result_.team->lane_pace = lane_pace();
    try {
      auto series = result_.series.begin();
      for (const Deployment* deployment : plain) {
        Deployed deployed = deploy(*deployment);
        for (std::size_t i = 0; i < grid.size(); ++i) run_series(*series++, *deployment, deployed);
      }
      if (!designs_.empty()) search_designs();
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
    if (workload.session_rate) workload.session_rate = std::ranges::max(s_->session_rates);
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

  // An agent-hour has AgentX's think time.
  double lane_pace() const {
    const auto& plans = corpora_.at({}).plans;
    return ratio(mean_session_seconds(plans, agentx_workload().lanes),
                 mean_session_seconds(plans, s_->workload.lanes))
        .value_or(1);
  }

  // Of all that could change a run's figures, but its load.
  std::string fingerprint(const SweepSeries& series, const Deployment& d) {
    RunInfo info = describe_run(corpus_of(series), workload_of(series));
    if (info.settings.session_rate) info.settings.session_rate = 1;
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
    if (lengths) {
      const std::string shape = fmt::format("{}x{}", lengths->first.n, lengths->second.n);
      series.folder /= shape;
      c.name += (c.name.empty() ? "" : " ") + shape;
      c.family += " " + shape;
    }
    const Path folder = s_->folder / series.folder;
    const Path file = folder / kConfigurationFile;
    Json json = configuration_json(c);
    json["position"] = result_.series.size() + design_series_.size();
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

  Deployed deploy(const Deployment& deployment) const {
    return {deployment, s_->target, s_->folder / deployment.folder / "server.log", s_->reset_cache,
            s_->sharing};
  }

  // A run's load is its concurrency, or its session rate. A search goes in whole steps of about one
  // lane, and the rate that was given is one of them.
  double first_steps() const {
    return result_.session_s ? std::max(1.0, std::round(s_->session_rates[0] * *result_.session_s))
                             : 0;
  }
  double load_at(double steps) const {
    return result_.session_s ? s_->session_rates[0] * (steps / first_steps()) : steps;
  }

  void search(SweepSeries& series, const Deployment& deployment, Deployed& deployed) {
    SearchRange range = deployment.search;
    range.first = static_cast<std::size_t>(first_steps());
    search_capacity(range, [&](std::size_t steps) {
      return measure(series, deployment, deployed, load_at(static_cast<double>(steps)));
    });
  }

  void run_series(SweepSeries& series, const Deployment& deployment, Deployed& deployed) try {
    if (s_->searches(deployment)) return search(series, deployment, deployed);
    for (const double load : s_->loads(deployment)) measure(series, deployment, deployed, load);
  } catch (const std::runtime_error& error) {
    if (s_->deployments.size() == 1 && result_.series.size() == 1 && series.points.empty()) throw;
    series.error = error.what();
    note(fmt::format("Stopped early: {}", error.what()));
  }

  // A combination that cannot take the workload is no reason to give up the others.
  template <class Work>
  void try_design(std::size_t design, const Work& work) {
    Deployed deployed = deploy(*designs_[design]);
    try {
      work(design_series_[design], *designs_[design], deployed);
    } catch (const InputError& error) {
      design_series_[design].error = error.problem;
    }
  }

  DesignTrials design_trials() {
    const auto meets = [this](std::size_t design, double lanes) {
      bool met = false;
      try_design(design, [&](SweepSeries& series, const Deployment& d, Deployed& deployed) {
        const double step = load_at(1) * result_.session_s.value_or(1);
        const double steps =
            std::clamp(std::floor(lanes / step), static_cast<double>(d.search.least),
                       static_cast<double>(d.search.most));
        met = measure(series, d, deployed, load_at(steps)).met;
      });
      return met;
    };
    const auto capacity = [this](std::size_t design) -> DesignCapacity {
      try_design(design, std::bind_front(&Sweeper::search, this));
      const SweepPoint* best = capacity_of(design_series_[design]).best;
      if (best == nullptr) return {};
      return {best->lanes(), best->summary.headline.total_tokens_per_s.value.value_or(0)};
    };
    const auto discard = [this](std::size_t design) {
      design_series_[design].points = std::vector<SweepPoint>{};
      std::filesystem::remove_all(s_->folder / design_series_[design].folder);
    };
    const auto progress = [this](std::size_t done) {
      note(fmt::format("Tried {} of {} combinations, in {}", done, designs_.size(),
                       count_text(design_runs_, "run")));
    };
    return {meets, capacity, discard, progress};
  }

  void search_designs() {
    std::vector<double> costs;
    costs.reserve(designs_.size());
    for (const SweepSeries& series : design_series_)
      costs.push_back(usd_per_month(result_.priced(series)).value_or(series.configuration.chips));
    const std::vector<DesignOutcome> ranked = rank_designs(costs, design_trials(), usable_cores());
    DesignSpace& space = result_.space.emplace(DesignSpace{.runs = design_runs_});
    std::vector<Deployment> finalists;
    for (const DesignOutcome& outcome : ranked) {
      const SweepSeries& series = design_series_[outcome.design];
      Combination& c =
          space.combinations.emplace_back(Combination{.name = series.configuration.name,
                                                      .chips = series.configuration.chips,
                                                      .error = series.error});
      if (outcome.capacity && c.error.empty()) c.lanes = outcome.capacity->lanes;
      if (const auto usd = usd_per_month(result_.priced(series)))
        c.usd_per_lane_month = ratio(*usd, c.lanes.value_or(0));
      if (!outcome.finalist) continue;
      result_.series.push_back(series);
      finalists.push_back(*designs_[outcome.design]);
    }
    if (!finalists.empty())
      write_file(s_->folder / kConfirmFile, confirm_study(finalists, s_->typed));
  }

  void set_look(WorkloadSettings& workload, const SweepSeries& series, const Path& name) const {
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
    const auto twin = std::ranges::find(baseline, name, &SweepPoint::name);
    if (twin == baseline.end() || !twin->summary.usable()) return;
    workload.look = look_for_verdict({s_->folder / twin->folder}, *s_->threshold, baseline.size());
  }

  // Gives the worst of its repeats.
  Judgement measure(SweepSeries& series, const Deployment& deployment, Deployed& deployed,
                    double load) {
    WorkloadSettings workload = workload_of(series);
    if (result_.session_s) {
      workload.session_rate = load;
    } else {
      workload.concurrency = static_cast<std::size_t>(load);
    }
    const Path name =
        result_.session_s ? fmt::format("r{:.6g}", load) : fmt::format("c{:.0f}", load);
    if (s_->repeats == 1) return run_once(series, deployment, deployed, workload, name);
    std::vector<Judgement> repeats;
    while (repeats.size() < s_->repeats) {
      repeats.push_back(
          run_once(series, deployment, deployed, workload, name / repeat_name(repeats.size())));
      workload.seed += s_->vary_seed ? 1 : 0;
    }
    return std::ranges::max(repeats, {}, [](const Judgement& j) {
      return std::pair{!j.met, j.loads.empty() ? 0 : j.loads[j.tightest]};
    });
  }

  // A combination's runs are made side by side, so they touch nothing but their own series.
  Judgement run_once(SweepSeries& series, const Deployment& deployment, Deployed& deployed,
                     WorkloadSettings workload, const Path& run_name) {
    const Path name = series.folder / run_name;
    const auto known = std::ranges::find(series.points, name, &SweepPoint::folder);
    if (known != series.points.end()) return known->judgement;
    const Path folder = s_->folder / name;
    if (s_->stop_early) set_look(workload, series, run_name);
    const std::optional<Summary> kept = usable_run(folder, workload);
    const Summary summary =
        kept ? *kept : deployed.run(corpora_.at(series.lengths), workload, folder);
    if (summary.run.ending == Ending::interrupted) throw SweepInterrupted{};
    Judgement judgement = judge_run(s_->slo, summary, folder);
    series.add({name, summary, judgement, result_.session_s.value_or(0)});
    if (deployment.combination) {
      ++design_runs_;
      return judgement;
    }
    // A live run prints these as it starts, and the table at a target has them below it.
    if (deployment.engine && s_->slo.limits.empty() && !std::exchange(notes_shown_, true)) {
      for (const std::string& warning : summary.run.notes) note("Warning: " + warning);
    }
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
                     : summary.overloaded()  ? ": overloaded"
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
  bool notes_shown_ = false;
  std::vector<const Deployment*> designs_;  // The combinations of a study's lists.
  std::vector<SweepSeries> design_series_;  // Of each.
  std::atomic<std::int64_t> design_runs_ = 0;
};

}  // namespace

bool SweepSettings::searches(const Deployment& deployment) const {
  if (!session_rates.empty()) return session_rates.size() == 1 && !slo.limits.empty();
  return deployment.concurrency.empty() && concurrency.empty();
}

std::set<double> SweepSettings::loads(const Deployment& deployment) const {
  std::set<double> all(session_rates.begin(), session_rates.end());
  for (const std::size_t lanes :
       deployment.concurrency.empty() ? concurrency : deployment.concurrency)
    all.insert(static_cast<double>(lanes));
  return all;
}

SweepResult run_sweep(const SweepSettings& settings) { return Sweeper{settings}.run(); }

}  // namespace reprise
