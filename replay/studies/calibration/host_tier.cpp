#include "replay/studies/calibration/host_tier.hpp"

#include <algorithm>
#include <map>

#include "base/percentile.hpp"

namespace reprise {

void mark_loads(ObservedRun& run, const EngineProfile& server) {
  const std::vector<Served> served = replay(run.logged, server);
  for (ObservedRequest& request : run.requests) {
    // Past the end of the replay, any hit may have been loaded.
    const Tokens cached = request.seen.cached;
    request.seen.loaded =
        request.index < served.size() ? std::min(served[request.index].loaded, cached) : cached;
  }
}

std::optional<double> load_price(std::span<const ObservedRun> runs, const EngineProfile& profile) {
  constexpr std::size_t kFewestLoads = 5;
  std::vector<double> prices;
  for (const ObservedRun& run : runs) {
    std::map<std::string, Time> busy_until;  // By worker: the last first token so far.
    for (const ObservedRequest& request : run.requests) {
      const SeenRequest& seen = request.seen;
      Time& busy = busy_until[request.worker + request.prefill_worker];
      const bool alone = busy <= seen.start;
      busy = std::max(busy, seen.first_token);
      // A short load is lost in the noise of the other costs.
      if (!alone || request.index >= run.logged.size() || seen.loaded.n <= seen.prompt.n / 2)
        continue;
      Work work{.steps = 1.5,  // It waits for the running step, half over on average.
                .requests = 1,
                .request_tokens = static_cast<double>(seen.prompt.n),
                .prefill_steps = 1};
      work.add_prefill(seen.cached, seen.prompt - seen.cached);
      const double rest = to_seconds(seen.first_token - seen.start) - seconds_of(work, profile);
      prices.push_back(1e6 * std::max(rest, 0.0) / static_cast<double>(seen.loaded.n));
    }
  }
  if (prices.size() < kFewestLoads) return std::nullopt;
  std::ranges::sort(prices);
  return percentile(prices, 0.5);
}

}  // namespace reprise
