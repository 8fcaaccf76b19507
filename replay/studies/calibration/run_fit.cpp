// Calibration on runs: what the server stated, then costs from the times of its tokens, then
// whatever else makes a replay of the runs come out as they did.
#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/text.hpp"
#include "replay/engine/cache/study.hpp"
#include "replay/studies/cache/cache_run.hpp"
#include "replay/studies/calibration/calibrate.hpp"
#include "replay/studies/calibration/check.hpp"
#include "replay/studies/calibration/front_end.hpp"
#include "replay/studies/calibration/overheads.hpp"
#include "replay/studies/calibration/quickest.hpp"
#include "replay/studies/calibration/worker_requests.hpp"

namespace reprise {
namespace {

using Change = std::function<void(EngineProfile&)>;

// Costs that the replay may correct together.
const std::vector<std::vector<double EngineProfile::*>> kCostGroups = {
    {&EngineProfile::prefill_us_per_token, &EngineProfile::prefill_ns_per_pair},
    {&EngineProfile::step_ms},
    {&EngineProfile::prefill_ms, &EngineProfile::mixed_ms},
    {&EngineProfile::batch_ms, &EngineProfile::decode_us_per_token,
     &EngineProfile::decode_ns_per_pair},
    {&EngineProfile::request_ms, &EngineProfile::request_us_per_token},
    {&EngineProfile::cpu_us_per_token, &EngineProfile::cpu_write_us_per_token},
    {&EngineProfile::transfer_us_per_token}};

class RunFit {
 public:
  RunFit(const std::vector<Path>& folders, const StatedProfile& stated)
      : stated_{&stated}, profile_{stated.base} {
    for (const Path& folder : folders) runs_.push_back(observe_run(folder));
  }

  Calibration calibrate() {
    take_engine_defaults();
    fit_template(runs_.back(), profile_);
    notes_.push_back(fit_costs_to_tokens(front_end_at(0.5)));
    estimate_capacity();
    find_slots();
    find_router();
    refit_cluster();
    refit_without_overheads();
    find_who_reports_hits();
    find_async_scheduling();
    correct_costs();
    // The profile is of the last run's server, with the user's changes.
    EngineProfile profile = stated_->over(with_facts(runs_.back(), profile_));
    Tokens needed;
    for (const ObservedRun& run : runs_) needed = std::max(needed, context_of(run));
    make_room_for(needed, *stated_, profile);
    note_sources();
    const std::vector<RunCheck> all = checks(profile_);
    profile.fitted_miss = largest_miss(all);
    std::ranges::move(check_lines(all, "Run"), std::back_inserter(notes_));
    return {profile, notes_};
  }

 private:
  bool is_stated(std::string_view key) const {
    return stated_->fixes(key) || std::ranges::any_of(runs_, [&](const ObservedRun& run) {
             return run.facts.states(key);
           });
  }

  bool keeps_conversations() const { return runs_.back().facts.keeps_conversations; }

  // A short run does not reach the longest prompt of its traces.
  static Tokens context_of(const ObservedRun& run) {
    const RunInfo& info = run.summary.run;
    const std::int64_t planned =
        info.peak_context > 0 ? info.peak_context : info.settings.max_context_length.value_or(0);
    const std::int64_t held = info.server_context > 0 ? info.server_context : planned;
    return std::max(run.longest,
                    Tokens{run.summary.counts.overflows > 0 ? 0 : std::min(planned, held)});
  }

  EngineProfile with_facts(const ObservedRun& run, EngineProfile profile) const {
    profile = run.facts.applied_to(stated_->over(std::move(profile)));
    if (profile.kv_slots > 0 && !stated_->fixes("kv_capacity")) {
      profile.kv_capacity = {profile.kv_slots * profile.max_model_len.n};
    }
    return profile;
  }

  // The server of one run. What it stated counts, since flags may describe another.
  EngineProfile server_of(const ObservedRun& run, const EngineProfile& profile) const {
    EngineProfile server = with_facts(run, profile);
    make_room_for(run.longest + Tokens{1}, {}, server);
    return server;
  }

  std::vector<RunCheck> checks(const EngineProfile& profile) const {
    std::vector<RunCheck> all;
    all.reserve(runs_.size());
    for (const ObservedRun& run : runs_) all.push_back(check_run(run, server_of(run, profile)));
    return all;
  }

  double misfit(const EngineProfile& profile, double (RunCheck::*measure)() const) const {
    double sum = 0;
    for (const RunCheck& check : checks(profile)) sum += (check.*measure)();
    return sum;
  }

  // Makes the change that best explains the hits, if it clearly beats those before it.
  bool choose_by_hits(const std::vector<Change>& changes) {
    const EngineProfile before = profile_;
    double least = misfit(before, &RunCheck::cache_misfit);
    for (const Change& change : changes) {
      EngineProfile trial = before;
      change(trial);
      if (const double found = misfit(trial, &RunCheck::cache_misfit); found < 0.9 * least - 0.1) {
        least = found;
        profile_ = trial;
      }
    }
    return profile_ != before;
  }

  void take_engine_defaults() {
    const EngineProfile usual;
    if (runs_.back().summary.run.urls.size() > 1) profile_.routing = "sticky";
    const bool slots = keeps_conversations() || profile_.kv_slots > 0;
    if (slots && profile_.cpu_capacity.n > 0 && profile_.cpu_write_us_per_token == 0) {
      profile_.cpu_write_us_per_token = profile_.cpu_us_per_token;
    }
    if (!keeps_conversations()) return;
    if (profile_.max_num_batched_tokens == usual.max_num_batched_tokens) {
      profile_.max_num_batched_tokens = {2048};
    }
    if (stated_->fixes("max_num_seqs") && profile_.kv_slots == 0) {
      profile_.kv_slots = profile_.max_num_seqs;
    }
  }

  // Behind a prefill pool, the headers may come only after the prefill.
  std::optional<FrontEnd> front_end_at(double quantile) const {
    const auto is_split = [&](const ObservedRun& run) {
      return server_of(run, profile_).prefill_workers > 0;
    };
    return std::ranges::any_of(runs_, is_split) ? std::nullopt : fit_front_end(runs_, quantile);
  }

  // Dynamo holds the headers back until a worker admits the request, so only the quickest show the
  // front end. And where workers have no names, their steps cannot be told apart.
  void refit_cluster() {
    const EngineProfile server = server_of(runs_.back(), profile_);
    if (server.workers == 1 || server.prefill_workers > 0) return;
    const std::optional<FrontEnd> front_end = front_end_at(0.1);
    const auto refit = [&](const auto& fit) {
      const EngineProfile before = profile_;
      for (const CostTerm& term : kCostTerms) profile_.*term.price = stated_->base.*term.price;
      profile_.frontend_threads = stated_->base.frontend_threads;
      std::string note = fit();
      if (misfit(profile_, &RunCheck::misfit) < misfit(before, &RunCheck::misfit)) {
        notes_.front() = std::move(note);
      } else {
        profile_ = before;
      }
    };
    if (front_end) refit([&] { return fit_costs_to_tokens(front_end); });
    if (by_worker(runs_.back(), /*split=*/false, /*from_headers=*/false).size() > 1) return;
    refit([&] {
      profile_ = fit_to_quickest(runs_, front_end, server.workers, profile_);
      return "The replies name no workers, so the costs are fitted to the quickest requests.";
    });
  }

  // A replay shows the overheads, and it is truer with the costs that this gives.
  void refit_without_overheads() {
    const EngineProfile server = server_of(runs_.back(), profile_);
    if (!server.has_tiers() && server.prefill_workers == 0) return;
    std::vector<std::string> unknown;
    const auto price = [&](bool disk, const char* key, double& cost) {
      const Tokens capacity = disk ? server.disk_capacity : server.cpu_capacity;
      if (capacity.n == 0 || stated_->fixes(key) || fits_stalls()) return;
      const std::optional<double> found = load_price(runs_, profile_, disk);
      cost = found.value_or(cost);
      if (!found) unknown.push_back(replaced(key, "_", "-"));
    };
    for (int round = 0; round < 3; ++round) {
      for (ObservedRun& run : runs_) mark_overheads(run, server_of(run, profile_));
      for (const CostTerm& term : kCostTerms) profile_.*term.price = stated_->base.*term.price;
      // llama.cpp holds the headers back through a stall.
      notes_.front() = fit_costs_to_tokens(front_end_at(server.kv_slots > 0 ? 0.1 : 0.5));
      refit_cluster();
      unknown.clear();
      price(/*disk=*/false, "cpu_us_per_token", profile_.cpu_us_per_token);
      price(/*disk=*/true, "disk_us_per_token", profile_.disk_us_per_token);
      profile_ = with_rounded_costs(profile_);
    }
    for (const std::string& flag : unknown) {
      notes_.push_back(fmt::format("The runs do not show what a load costs. Give --{}.", flag));
    }
  }

  // llama.cpp stalls both to save and to load, and the two are taken to keep their ratio.
  bool fits_stalls() const {
    const EngineProfile server = server_of(runs_.back(), profile_);
    return server.kv_slots > 0 && server.cpu_capacity.n > 0 && server.disk_capacity.n == 0 &&
           !stated_->fixes("cpu_us_per_token") && !stated_->fixes("cpu_write_us_per_token");
  }

  // Returns a note on the fit.
  std::string fit_costs_to_tokens(const std::optional<FrontEnd>& front_end) {
    std::vector<BusyPeriod> periods;
    std::vector<double> jitters;
    std::size_t requests = 0;
    profile_.fitted_batch = 0;
    profile_.fitted_context = {};
    for (const ObservedRun& run : runs_) {
      const EngineProfile server = server_of(run, profile_);
      auto workers = by_worker(run, server.prefill_workers > 0, front_end.has_value());
      const std::int64_t ranks = server.data_parallel_size;
      const std::int64_t merged = workers.size() == 1 ? server.workers : 1;
      for (const auto& [name, seen] : workers) {
        jitters.push_back(fit_jitter(seen));
        profile_.fitted_batch =
            std::max(profile_.fitted_batch, (largest_batch(seen) + merged - 1) / merged);
      }
      for (auto& seen : by_group(std::move(workers), static_cast<std::size_t>(ranks))) {
        std::ranges::move(
            busy_periods(std::move(seen), server, std::max<std::int64_t>(1, merged / ranks)),
            std::back_inserter(periods));
      }
      for (const ObservedRequest& request : run.requests) {
        profile_.fitted_context = std::max(profile_.fitted_context, request.seen.prompt);
      }
      requests += run.requests.size();
    }
    const auto shows_prefill = [](const BusyPeriod& period) {
      return !period.unclear && period.work.prefill_tokens > 0;
    };
    if (std::ranges::any_of(periods, shows_prefill)) {
      std::erase_if(periods, [](const BusyPeriod& period) { return period.unclear; });
    }
    if (front_end) profile_.request_ms = profile_.request_us_per_token = 0;
    const double factor = fits_stalls() ? stall_factor(periods, profile_) : 1;
    profile_.cpu_us_per_token *= factor;
    profile_.cpu_write_us_per_token *= factor;
    const CostFit fit = fit_costs(without_stalls(std::move(periods), factor), profile_);
    profile_ = fit.profile;
    if (front_end) front_end->add_to(profile_);
    std::ranges::sort(jitters);
    profile_.step_jitter = jitters[(jitters.size() - 1) / 2];
    const bool simulated = std::ranges::any_of(
        runs_, [](const ObservedRun& run) { return run.summary.run.simulated; });
    return fmt::format(
        "Fitted to {} {}requests. The costs miss the length of a busy period by "
        "{:.1f}% on average.",
        with_commas(static_cast<double>(requests)), simulated ? "simulated " : "", 100 * fit.error);
  }

  void estimate_capacity() {
    // The cache of a server with a CPU tier behaves as large as that tier.
    const bool tiered = profile_.cpu_capacity.n > 0;
    const char* key = tiered ? "cpu_capacity" : "kv_capacity";
    if (keeps_conversations() || profile_.kv_slots > 0) return;
    if (tiered && !is_stated("kv_capacity")) {
      notes_.emplace_back(
          "Warning: kv_capacity is not fitted, since the CPU tier hides its evictions. Give it "
          "from the server's start-up log.");
    }
    if (is_stated(key)) return;
    std::vector<Tokens> estimates;
    Tokens& capacity = tiered ? profile_.cpu_capacity : profile_.kv_capacity;
    for (const ObservedRun& run : runs_) {
      const EngineProfile server = server_of(run, profile_);
      const auto lookups = run_lookups(run.folder, nullptr, server.block_size);
      if (!lookups || !lookups->reports_hits() || run.summary.diagnostics.cache.impossible)
        continue;
      CacheStudy study{lookups->log};
      study.route(lookups->servers);
      const CapacityEstimate estimate = study.estimate_capacity(lookups->observed);
      capacity = std::max(capacity, estimate.low);
      if (estimate.high) estimates.push_back(std::max(estimate.middle(), server.block_size));
    }
    std::ranges::sort(estimates);
    if (!estimates.empty()) capacity = estimates[estimates.size() / 2];
    notes_.push_back(fmt::format(
        "{} is {}", key,
        estimates.empty()
            ? "not fitted: no run shows eviction. Set it from the server's start-up log."
            : "estimated from the evictions that the runs show."));
  }

  void find_slots() {
    if (!keeps_conversations() || is_stated("kv_slots") || profile_.kv_slots > 0) return;
    std::int64_t least = 1;
    for (const ObservedRun& run : runs_) least = std::max(least, run.facts.most_running);
    std::vector<Change> changes;
    for (std::int64_t slots = least; slots <= 4 * least + 8; slots += 1 + slots / 16) {
      changes.emplace_back([slots](EngineProfile& profile) { profile.kv_slots = slots; });
    }
    notes_.emplace_back(
        choose_by_hits(changes)
            ? "kv_slots is a guess from the conversations that the server lost. Give --kv-slots, "
              "which is llama.cpp's -np."
            : "Warning: the runs do not show how many slots llama.cpp has, so the profile never "
              "loses one. Give --kv-slots, which is its -np.");
  }

  void find_router() {
    if (server_of(runs_.back(), profile_).all_workers() == 1 || stated_->fixes("routing") ||
        stated_->base.routing != EngineProfile{}.routing) {
      return;
    }
    std::vector<Change> changes;
    for (const double affinity_s : {profile_.session_affinity_s, 3600.0}) {
      for (const char* routing : {"round-robin", "kv", "least-loaded", "sticky", "prefix"}) {
        changes.emplace_back([=](EngineProfile& profile) {
          profile.routing = routing;
          profile.session_affinity_s = affinity_s;
        });
      }
    }
    choose_by_hits(changes);
    notes_.push_back(fmt::format(
        "Of the routers, {}{} best explains the hits. Give --routing if you know the server's.",
        profile_.routing, profile_.session_affinity_s > 0 ? " with affinity" : ""));
  }

  void find_who_reports_hits() {
    if (server_of(runs_.back(), profile_).prefill_workers == 0) return;
    if (choose_by_hits({[](EngineProfile& profile) { profile.decode_reports_hits = 1; }})) {
      notes_.emplace_back("The replies seem to count the decode workers' hits.");
    }
  }

  // vLLM and SGLang plan ahead by default, which keeps a new request out for one more step. In a
  // cluster, that step cannot be told from the router's delay.
  void find_async_scheduling() {
    if (keeps_conversations() || server_of(runs_.back(), profile_).all_workers() > 1) return;
    EngineProfile ahead = profile_;
    ahead.async_scheduling = 1;
    if (misfit(ahead, &RunCheck::misfit) < 0.9 * misfit(profile_, &RunCheck::misfit)) {
      profile_ = ahead;
    }
  }

  // Token times do not show every cost: not those of a host tier or a transfer, nor any clearly
  // where workers cannot be told apart. So if the replay is far off, it has the last word.
  // Elsewhere a search would only find costs that match an evicting run by chance.
  void correct_costs() {
    const EngineProfile server = server_of(runs_.back(), profile_);
    if (server.all_workers() == 1 && !server.has_tiers()) return;
    const double before = misfit(profile_, &RunCheck::misfit);
    if (before < kFarOff * static_cast<double>(runs_.size())) return;
    EngineProfile best = profile_;
    double least = before;
    const auto improves = [&](const auto& group, double factor) {
      EngineProfile trial = best;
      for (const auto cost : group) trial.*cost *= factor;
      trial = with_rounded_costs(trial);
      const double found = misfit(trial, &RunCheck::misfit);
      if (found >= 0.95 * least) return false;
      least = found;
      best = trial;
      return true;
    };
    for (const double factor : {4.0, 2.0, 1.4, 1.15}) {
      for (const auto& group : kCostGroups) {
        if (server.all_workers() == 1 && group.front() != &EngineProfile::cpu_us_per_token)
          continue;
        const bool up = improves(group, factor);
        while (improves(group, up ? factor : 1 / factor)) continue;
      }
    }
    if (least > 0.6 * before) return;
    profile_ = best;
    notes_.emplace_back(
        "Those costs replayed the runs badly, and were scaled to do better. Such costs may not "
        "hold for other deployments.");
  }

  void note_sources() {
    const ObservedRun& last = runs_.back();
    const EngineProfile server = with_facts(last, profile_);
    std::vector<std::string> taken;
    for (const ProfileField& field : profile_fields()) {
      if (last.facts.states(field.name) && !stated_->fixes(field.name) && field.is_saved(server)) {
        taken.emplace_back(field.name);
      }
    }
    if (!taken.empty())
      notes_.push_back(fmt::format("From the server: {}.", fmt::join(taken, ", ")));
    if (last.facts.hybrid && profile_.sliding_window.n + profile_.state_size.n == 0) {
      notes_.emplace_back(
          server.sliding_window.n + server.state_size.n > 0
              ? "Its sliding-window or recurrent layers are inferred from its sizes."
              : "Warning: the server has layers of several kinds. Give --model-config.");
    }
    std::set<std::size_t> concurrencies;
    for (const ObservedRun& run : runs_) {
      concurrencies.insert(run.summary.run.concurrency);
      if (with_facts(run, profile_) != server) {
        notes_.push_back(fmt::format(
            "The server of {} had other sizes. The profile has those of {}.", run.name, last.name));
      }
      if (run.summary.usable()) continue;
      notes_.push_back(fmt::format("Warning: {} is not valid, so the fit may be off. {}", run.name,
                                   run.summary.invalid_reasons.front().words));
    }
    if (concurrencies.size() < 2) {
      notes_.emplace_back("One concurrency says little of batching: add a run at another.");
    }
    if (std::ranges::any_of(runs_, &ObservedRun::hits_assumed)) {
      notes_.emplace_back(
          "Some replies had no believable count of cached tokens; they are taken to have hit.");
    }
  }

  // As if each of a run's figures missed by its whole tolerance.
  static constexpr double kFarOff = 6;

  const StatedProfile* stated_;
  std::vector<ObservedRun> runs_;
  EngineProfile profile_;  // Without what the servers stated.
  std::vector<std::string> notes_;
};

}  // namespace

Calibration calibrate_on_runs(const std::vector<Path>& folders, const StatedProfile& stated) {
  return RunFit{folders, stated}.calibrate();
}

}  // namespace reprise
