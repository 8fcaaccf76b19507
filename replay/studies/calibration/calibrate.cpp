#include "replay/studies/calibration/calibrate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "metrics/records/sample_reader.hpp"
#include "metrics/summary/summary.hpp"
#include "replay/engine/cache/study.hpp"
#include "replay/engine/calibration.hpp"
#include "replay/studies/cache/cache_run.hpp"

namespace reprise {
namespace {

struct Evidence {
  std::vector<BusyPeriod> periods;
  std::set<std::size_t> concurrencies;
  std::vector<double> jitters;  // One for each server of each run.
  std::size_t requests = 0;
  bool hits_assumed = false;
  Tokens longest;  // Prompt and output.
  Tokens least_capacity;
  std::vector<Tokens> capacities;  // One for each run that shows eviction.
};

// Without a count that can be believed, all that was reusable is taken to have hit.
bool has_hit_count(const Sample& sample) {
  return sample.cached.known() && !sample.impossible_hit();
}

SeenRequest seen_request(const Record& record, const Sample& sample) {
  const Tokens prompt{std::max<std::int64_t>(std::llround(sample.input_tokens()), 1)};
  const Tokens cached{
      std::llround(has_hit_count(sample) ? sample.cached.value() : sample.reusable_tokens())};
  const Time first_token = record.reply.first_token.value_or(record.reply.end);
  return {.start = std::min(sample.start, first_token),
          .first_token = first_token,
          .gaps_us = record.reply.gaps_us,
          .prompt = prompt,
          .cached = std::min(cached, prompt - Tokens{1}),
          .output = {std::llround(sample.output_tokens())}};
}

void add_timings(const Path& run, const EngineProfile& base, Evidence& evidence) {
  std::map<std::size_t, std::vector<SeenRequest>> by_server;
  read_samples(run, [&](const Record& record, const Sample& sample) {
    if (!record.reply.first_token) return;
    const SeenRequest& seen = by_server[record.url].emplace_back(seen_request(record, sample));
    ++evidence.requests;
    evidence.longest = std::max(evidence.longest, seen.prompt + seen.output);
    evidence.hits_assumed |= sample.ok() && !has_hit_count(sample);
  });
  for (auto& server : by_server) {
    evidence.jitters.push_back(fit_jitter(server.second));
    const std::vector<BusyPeriod> periods = busy_periods(std::move(server.second), base);
    evidence.periods.insert(evidence.periods.end(), periods.begin(), periods.end());
  }
}

void add_capacity(const Path& run, const EngineProfile& base, Evidence& evidence) {
  const std::optional<RunLookups> lookups = run_lookups(run, nullptr, base.block_size);
  if (!lookups || !lookups->reports_hits()) return;
  CacheStudy study{lookups->log};
  study.route(lookups->servers);
  const CapacityEstimate estimate = study.estimate_capacity(lookups->observed);
  evidence.least_capacity = std::max(evidence.least_capacity, estimate.low);
  if (estimate.high) evidence.capacities.push_back(estimate.middle());
}

std::string fit_capacity(Evidence& evidence, EngineProfile& profile) {
  if (evidence.capacities.empty()) {
    profile.kv_capacity = std::max(profile.kv_capacity, evidence.least_capacity);
    return "kv_capacity is not fitted: no run shows eviction. Set it from the server's start-up "
           "log.";
  }
  std::sort(evidence.capacities.begin(), evidence.capacities.end());
  const Tokens median = evidence.capacities[evidence.capacities.size() / 2];
  // The cache of a server with a CPU tier behaves as large as that tier.
  if (profile.cpu_capacity.n > 0) {
    profile.cpu_capacity = median;
    return "cpu_capacity is estimated from the evictions that the runs show.";
  }
  profile.kv_capacity = std::max(median, evidence.longest + profile.block_size);
  return "kv_capacity is estimated from the evictions that the runs show.";
}

}  // namespace

Calibration calibrate(const std::vector<Path>& runs, const EngineProfile& base) {
  Evidence evidence;
  bool simulated = false;
  std::vector<std::string> notes;
  for (const Path& run : runs) {
    const Summary summary = summarize(run);
    const RunInfo& info = summary.run;
    if (!summary.usable()) {
      notes.push_back(fmt::format("{} is not valid, so the fit may be off. {}",
                                  printable(run.filename().string()),
                                  summary.invalid_reasons.front().words));
    }
    if (summary.diagnostics.batched_requests > 0) {
      throw InputError{{run},
                       "a run with --batch-reads does not show when each step ended",
                       "Calibrate on runs without that flag."};
    }
    simulated |= info.simulated;
    evidence.concurrencies.insert(info.concurrency);
    const std::size_t before = evidence.periods.size();
    add_timings(run, base, evidence);
    if (evidence.periods.size() == before) {
      throw InputError{{run}, "no request of this run got a token", "Name runs that succeeded."};
    }
    if (!summary.diagnostics.cache.impossible) add_capacity(run, base, evidence);
  }
  const CostFit fit = fit_costs(evidence.periods, base);
  Calibration result{fit.profile, notes};
  result.notes.push_back(fmt::format(
      "Fitted to {} {}requests. The costs miss the length of a busy period by {:.1f}% on average.",
      with_commas(static_cast<double>(evidence.requests)), simulated ? "simulated " : "",
      100 * fit.error));
  std::ranges::sort(evidence.jitters);
  result.profile.step_jitter = evidence.jitters[(evidence.jitters.size() - 1) / 2];
  result.notes.push_back(fit_capacity(evidence, result.profile));
  if (evidence.concurrencies.size() < 2) {
    result.notes.emplace_back("One concurrency says little of batching: add a run at another.");
  }
  if (evidence.hits_assumed) {
    result.notes.emplace_back(
        "Some replies had no believable count of cached tokens; they are taken to have hit.");
  }
  return result;
}

}  // namespace reprise
