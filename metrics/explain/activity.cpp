#include "metrics/explain/activity.hpp"

#include <utility>

namespace reprise::explain {
namespace {

// The counters give the share of the prompts that slower tiers held, and those are the hits with
// the longest reuse distances. Empty if there was none.
std::vector<double> loaded_tokens(const ServedRun& run, const RunLosses& losses,
                                  const ServerSummary& server) {
  double share = 0;
  for (const auto& [tier, hits] : server.cache_hit_by_tier) share += tier == "gpu" ? 0 : hits;
  if (share == 0) return {};
  double left = 0;
  for (const Served& request : run.requests) left += request.measured ? share * request.prompt : 0;
  std::vector<double> loaded(run.requests.size());
  for (const std::uint32_t i :
       ordered_by(loaded.size(), [&](std::uint32_t j) { return -losses.distances[j]; })) {
    loaded[i] = std::min(run.requests[i].hit(), left);
    if (run.requests[i].measured) left -= loaded[i];
  }
  return loaded;
}

// What each request's decode worker had not been sent before. Empty unless the workers are named
// and nothing times the transfer.
std::vector<double> handed_over_tokens(const ServedRun& run, const RunCosts& costs) {
  const auto timed = [](const Served& request) { return !std::isnan(request.server_prefill); };
  if (run.workers_per_pool != 1 || !costs.early_headers || std::ranges::any_of(run.requests, timed))
    return {};
  std::vector<double> tokens;
  for (const Served& request : run.requests) {
    double held = request.reusable;
    run.find_source(request, [&](std::uint32_t earlier) {
      if (run.requests[earlier].decode_pool == request.decode_pool) return true;
      held = std::min(held, run.requests[earlier].reusable);
      return false;
    });
    tokens.push_back(request.prompt - held);
  }
  return tokens;
}

Coverage pauses_without_prefill(const PoolActivity& pool) {
  Coverage pauses;
  for (const Stretch& pause : pool.paused.where_at_least(0.5)) {
    const double prefilling = pool.prefills_in(pause).total() / (pause.to - pause.from);
    pauses.add(pause, std::max(1 - kPrefillSpread * prefilling, 0.0));
  }
  pauses.close();
  return pauses;
}

}  // namespace

PrefillWork PoolActivity::prefills_in(Stretch stretch) const {
  PrefillWork work{new_prompts.over(stretch)};
  for (std::size_t i = 0; i < recomputed.size(); ++i) {
    work.recomputed.parts[i] = recomputed[i].over(stretch);
  }
  return work;
}

Evidence::Evidence(ServedRun served, const ServerSummary& server)
    : run{std::move(served)}, costs{fit_costs(run)}, losses{explain_losses(run, costs, server)} {
  const std::vector<double> moved =
      run.disaggregated ? handed_over_tokens(run, costs) : loaded_tokens(run, losses, server);
  if (!moved.empty()) costs = fit_costs(run, moved);
  trace_activity();
}

Stretch Evidence::prefill_stretch(std::size_t request) const {
  const OwnCost& cost = costs.of[request];
  const double timed = run.requests[request].server_prefill;
  const double length = std::isnan(timed) ? cost.prefill() : std::max(timed, cost.prefill());
  return {std::max(cost.ready, cost.prefilled - length), cost.prefilled};
}

PrefillWork Evidence::prefill_work(std::size_t request) const {
  PrefillWork work{costs.of[request].new_prompt};
  work.recomputed.add_like(losses.of[request], costs.of[request].recomputed);
  return work;
}

void Evidence::trace_activity() {
  // One stream that gets tokens cancels all that do not.
  constexpr double kOutweighs = -1e7;
  pools.resize(run.pools.size());
  for (std::size_t i = 0; i < run.requests.size(); ++i) {
    const Served& request = run.requests[i];
    PoolActivity& pool = pools[request.pool];
    const Stretch prefill = prefill_stretch(i);
    if (const double length = prefill.to - prefill.from; length > 0) {
      const PrefillWork work = prefill_work(i);
      pool.new_prompts.add(prefill, work.new_prompts / length);
      for (std::size_t loss = 0; loss < pool.recomputed.size(); ++loss) {
        pool.recomputed[loss].add(prefill, work.recomputed.parts[loss] / length);
      }
    }
    pool.waiting.add({costs.of[i].ready, prefill.to});
    pool.prefill_ends.push_back(prefill.to);

    PoolActivity& decoder = pools[request.decode_pool];
    const double arrived = run.disaggregated ? request.first_token : prefill.from;
    decoder.transfers.add({arrived - costs.of[i].transfer, arrived});
    decoder.reply_ends.push_back(request.end);
    decoder.streams.add({request.first_token, request.end});
    decoder.context.add({request.first_token, request.end}, request.prompt);
    double flowing_since = request.first_token;
    for (const Stretch& pause : request.pauses) {
      decoder.flowing.add({flowing_since, pause.from});
      decoder.paused.add({flowing_since, pause.from}, kOutweighs);
      decoder.paused.add(pause);
      flowing_since = pause.to;
    }
    decoder.flowing.add({flowing_since, request.end});
    decoder.paused.add({flowing_since, request.end}, kOutweighs);
  }
  for (PoolActivity& pool : pools) {
    for (Coverage* coverage : {&pool.new_prompts, &pool.waiting, &pool.streams, &pool.context,
                               &pool.paused, &pool.flowing, &pool.transfers}) {
      coverage->close();
    }
    for (Coverage& coverage : pool.recomputed) coverage.close();
    pool.flowing = pool.flowing.whenever_any();
    pool.paused = pauses_without_prefill(pool);
    std::ranges::sort(pool.prefill_ends);
    std::ranges::sort(pool.reply_ends);
  }
}

}  // namespace reprise::explain
