#include "replay/studies/calibration/calibrate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "metrics/records/record_writer.hpp"
#include "metrics/records/run_info.hpp"
#include "replay/engine/cache/study.hpp"
#include "replay/engine/calibration.hpp"
#include "replay/studies/cache/cache_run.hpp"

namespace reprise {
namespace {

struct Evidence {
  std::vector<BusyPeriod> periods;
  std::set<std::size_t> concurrencies;
  std::size_t requests = 0;
  bool hits_assumed = false;
  Tokens longest;  // Prompt and output.
  Tokens least_capacity;
  std::vector<Tokens> capacities;  // One for each run that shows eviction.
};

SeenRequest seen_request(const Record& record, Time first_token) {
  const Reply& reply = record.reply;
  const Tokens prompt = std::max(reply.usage.prompt.value_or(record.planned_in), Tokens{1});
  return {.start = std::min(reply.start, first_token),
          .first_token = first_token,
          .gaps_us = reply.gaps_us,
          .prompt = prompt,
          .cached = std::min(reply.usage.cached.value_or(record.reusable), prompt - Tokens{1}),
          .output = reply.usage.completion.value_or(Tokens{std::ssize(reply.gaps_us) + 1})};
}

void add_timings(const Path& run, const EngineProfile& base, Evidence& evidence) {
  std::map<std::size_t, std::vector<SeenRequest>> by_server;
  read_records(run / kRecordsFile, [&](const Record& record) {
    if (!record.reply.first_token) return;
    const SeenRequest& seen =
        by_server[record.url].emplace_back(seen_request(record, *record.reply.first_token));
    ++evidence.requests;
    evidence.longest = std::max(evidence.longest, seen.prompt + seen.output);
    evidence.hits_assumed |= record.reply.outcome == Outcome::ok && !record.reply.usage.cached;
  });
  for (auto& server : by_server) {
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
  for (const Path& run : runs) {
    const RunInfo info = load_run_info(run);
    simulated |= info.simulated;
    evidence.concurrencies.insert(info.concurrency);
    const std::size_t before = evidence.periods.size();
    add_timings(run, base, evidence);
    if (evidence.periods.size() == before) {
      throw InputError{{run}, "no request of this run got a token", "Name runs that succeeded."};
    }
    add_capacity(run, base, evidence);
  }
  const CostFit fit = fit_costs(evidence.periods, base);
  Calibration result{fit.profile, {}};
  result.notes.push_back(fmt::format(
      "Fitted to {} {}requests. The costs miss the length of a busy period by {:.1f}% on average.",
      with_commas(static_cast<double>(evidence.requests)), simulated ? "simulated " : "",
      100 * fit.error));
  result.notes.push_back(fit_capacity(evidence, result.profile));
  if (evidence.concurrencies.size() < 2) {
    result.notes.emplace_back("One concurrency says little of batching: add a run at another.");
  }
  if (evidence.hits_assumed) {
    result.notes.emplace_back("The server reported no cached tokens, so no eviction was assumed.");
  }
  return result;
}

}  // namespace reprise
