#include "replay/studies/calibration/overheads.hpp"

#include <algorithm>
#include <map>

#include "base/percentile.hpp"

namespace reprise {

void mark_overheads(ObservedRun& run, const EngineProfile& server) {
  std::vector<LoggedRequest> timed = run.logged;
  std::map<bool, Time> phase_starts;
  for (std::size_t i = 0; i < timed.size(); ++i) {
    const Time start = run.served[i].start;
    timed[i].after.reset();
    timed[i].pause = start - phase_starts.emplace(timed[i].warmup, start).first->second;
  }
  const std::vector<Served> served = replay(timed, server);
  for (ObservedRequest& request : run.requests) {
    SeenRequest& seen = request.seen;
    if (request.index < served.size()) seen.overheads = served[request.index].overheads;
    // Past the end of the replay, any hit may have been loaded.
    if (request.index >= served.size() && server.has_tiers()) seen.overheads.from_cpu = seen.cached;
    if (seen.overheads.loaded().n > 2 * seen.cached.n) {  // The real server had lost them.
      seen.overheads.from_cpu = seen.overheads.from_disk = {};
    }
  }
}

std::optional<double> load_price(std::span<const ObservedRun> runs, const EngineProfile& profile,
                                 bool disk) {
  constexpr std::size_t kFewestLoads = 5;
  std::vector<double> prices;
  for (const ObservedRun& run : runs) {
    std::map<std::string, Time> busy_until;  // By worker: the last first token so far.
    for (const ObservedRequest& request : run.requests) {
      const SeenRequest& seen = request.seen;
      const Overheads& known = seen.overheads;
      Time& busy = busy_until[request.worker + request.prefill_worker];
      const bool alone = busy <= seen.start && request.index < run.logged.size();
      busy = std::max(busy, seen.first_token);
      // A short load is lost in the noise of the other costs.
      const Tokens loaded = disk ? known.from_disk : known.from_cpu;
      if (!alone || loaded.n <= seen.prompt.n / 2 || (!disk && known.from_disk.n > 0)) continue;
      Work work{.steps = 1.5,  // It waits for the running step, half over on average.
                .requests = 1,
                .request_tokens = static_cast<double>(seen.prompt.n),
                .prefill_steps = 1};
      work.add_prefill(seen.cached, seen.prompt - seen.cached);
      const double rest_us =
          1e6 * (to_seconds(seen.first_token - seen.start) - seconds_of(work, profile) -
                 known.stall_seconds - known.transfer_seconds) -
          profile.cpu_us_per_token * static_cast<double>((known.loaded() - loaded).n);
      prices.push_back(std::max(rest_us, 0.0) / static_cast<double>(loaded.n));
    }
  }
  if (prices.size() < kFewestLoads) return std::nullopt;
  std::ranges::sort(prices);
  return percentile(prices, 0.5);
}

std::vector<BusyPeriod> without_stalls(std::vector<BusyPeriod> periods, double factor) {
  for (BusyPeriod& period : periods) {
    period.stall_seconds *= factor;
    period.seconds -= period.stall_seconds;
  }
  return periods;
}

double stall_factor(const std::vector<BusyPeriod>& periods, const EngineProfile& profile) {
  const auto miss = [&](double factor) {
    return fit_costs(without_stalls(periods, factor), profile).error;
  };
  double best = 1;
  double least = miss(best);
  for (const double stride : {4.0, 2.0, 1.4, 1.15, 1.05}) {
    for (const double factor : {best * stride, best / stride}) {
      if (const double found = miss(factor); found < least) {
        least = found;
        best = factor;
      }
    }
  }
  return best;
}

}  // namespace reprise
