#include "replay/studies/cache/cache_fit.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/wording.hpp"
#include "replay/engine/memory/kv_memory.hpp"
#include "replay/studies/cache/cache_run.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostWorkersTried = 16;
constexpr std::size_t kMostSlotsTried = 128;
constexpr double kNegligibleMisfit = 0.005;

class CacheFitter {
 public:
  CacheFitter(const RunLookups& run, double hit_rate)
      : run_{run}, study_{run.log}, hit_rate_{hit_rate} {
    const CacheTally unlimited = study_.tally({.capacity = study_.sufficient_capacity()});
    input_ = static_cast<double>(std::max<std::int64_t>(unlimited.input.n, 1));
    // A fit must be far better than predicting that all hits, or that nothing does.
    tolerance_ = std::max(0.01, 0.4 * std::min(hit_rate, unlimited.hit_rate() - hit_rate));
  }

  ObservedCache fit(std::size_t known_workers) {
    best_ = fit_lru(run_.servers, {.workers = run_.workers});
    if (run_.workers > 1 || misfit(best_) <= kNegligibleMisfit) return best_;
    if (known_workers <= 1) try_slots();
    if (known_workers != 1 && misfit(best_) > tolerance_ / 2) try_routers(known_workers);
    return best_;
  }

 private:
  static double misfit(const ObservedCache& cache) { return cache.fit.value_or(CacheFit{}).misfit; }

  ObservedCache judged(CacheFit fit, CapacityEstimate capacity, const CacheTally& predicted) const {
    constexpr double kMostRateError = 0.05;
    fit.good =
        fit.misfit <= tolerance_ && std::abs(predicted.hit_rate() - hit_rate_) <= kMostRateError;
    return {hit_rate_, capacity, predicted, fit};
  }

  // Among many candidates one is a little better by chance.
  bool beats_best(double candidate) const {
    const bool simplest = best_.fit && best_.fit->workers == 1 && best_.fit->slots == 0;
    return candidate < (simplest ? 0.8 : 1) * misfit(best_);
  }

  double lru_misfit(Tokens capacity) const {
    return study_.misfit(whole_blocks(capacity, run_.log.block_size()), run_.observed) / input_;
  }

  ObservedCache fit_lru(std::span<const std::size_t> worker_of, CacheFit fit) {
    study_.route(worker_of);
    const CapacityEstimate estimate = study_.estimate_capacity(run_.observed);
    const Tokens capacity = estimate.high ? estimate.middle() : study_.sufficient_capacity();
    fit.misfit = lru_misfit(capacity);
    return judged(fit, estimate, study_.tally({.capacity = capacity}));
  }

  // At the capacity that gives the observed hit rate, which takes far less time than the best one.
  double rough_misfit(std::span<const std::size_t> worker_of) {
    study_.route(worker_of);
    Tokens low;
    Tokens high = study_.sufficient_capacity();
    for (int step = 0; step < 12; ++step) {
      const Tokens middle{(low + high).n / 2};
      (study_.tally({.capacity = middle}).hit_rate() < hit_rate_ ? low : high) = middle;
    }
    return lru_misfit(high);
  }

  void try_routers(std::size_t known_workers) {
    CacheFit closest{.misfit = HUGE_VAL};
    std::vector<std::size_t> closest_workers;
    for (std::size_t workers = std::max<std::size_t>(known_workers, 2);
         workers <= (known_workers > 0 ? known_workers : kMostWorkersTried); ++workers) {
      for (const char* routing : {"round-robin", "sticky"}) {
        const std::vector<std::size_t> chosen =
            route_lookups(run_.sent, find_router(routing), {.workers = workers});
        std::vector<std::size_t> worker_of;
        worker_of.reserve(run_.sent_as.size());
        for (const std::size_t request : run_.sent_as) worker_of.push_back(chosen[request]);
        const double rough = rough_misfit(worker_of);
        if (rough >= closest.misfit) continue;
        closest = {.misfit = rough, .workers = workers, .routing = routing};
        closest_workers = std::move(worker_of);
      }
    }
    const ObservedCache candidate = fit_lru(closest_workers, closest);
    if (beats_best(misfit(candidate))) best_ = candidate;
  }

  void try_slots() {
    std::size_t running = 0;
    std::size_t peak = 0;
    for (const bool end : run_.ends) peak = std::max(peak, end ? --running : ++running);
    if (peak > kMostSlotsTried) return;
    std::vector<BlockKeys> keys;
    for (const Lookup& lookup : run_.sent.lookups())
      keys.push_back(keys_of_lookup(run_.sent.tree(), lookup));
    // When each request left the queue is an estimate, so the peak may be too high.
    for (std::size_t slots = std::max<std::size_t>(peak / 2, 1); slots <= kMostSlotsTried;
         ++slots) {
      const ObservedCache candidate = replay_slots(keys, slots);
      if (beats_best(misfit(candidate))) best_ = candidate;
      if (candidate.predicted.hit_rate() > hit_rate_ + tolerance_) return;
    }
  }

  ObservedCache replay_slots(const std::vector<BlockKeys>& keys, std::size_t slots) const {
    EngineProfile profile;
    profile.block_size = run_.log.block_size();
    profile.kv_slots = static_cast<std::int64_t>(slots);
    const auto memory = make_slot_memory(profile);
    std::map<std::size_t, Sequence> running;
    std::vector<std::size_t> waiting;
    CacheFit fit{.slots = slots};
    CacheTally tally;
    const auto count = [&](std::size_t use, Tokens hit) {
      const std::optional<Tokens>& observed = run_.observed[use];
      if (!observed) return;
      tally.input += run_.log.lookups()[use].in;
      tally.gpu_hits += hit;
      fit.misfit += std::abs(static_cast<double>((hit - *observed).n)) / input_;
    };
    const auto admit = [&](std::size_t use) {
      const Tokens in = run_.log.lookups()[use].in;
      Sequence sequence{.length = in, .computed = in, .keys = keys[run_.sent_as[use]]};
      const std::optional<Admission> admission = memory->admit(sequence, in);
      if (!admission) return false;
      count(use, admission->hits.all());
      running.emplace(run_.sent_as[use], std::move(sequence));
      return true;
    };
    for (std::size_t use = 0; use < run_.ends.size(); ++use) {
      const std::size_t request = run_.sent_as[use];
      if (!run_.ends[use]) {
        waiting.push_back(use);
      } else if (auto ended = running.extract(request)) {
        memory->release(ended.mapped());
      } else {
        const auto starved =
            std::ranges::find(waiting, request, [&](std::size_t i) { return run_.sent_as[i]; });
        count(*starved, {});
        waiting.erase(starved);
      }
      while (!waiting.empty() && admit(waiting.front())) waiting.erase(waiting.begin());
    }
    return judged(fit, {}, tally);
  }

  const RunLookups& run_;
  CacheStudy study_;
  double hit_rate_;
  double input_ = 1;
  double tolerance_ = 0;
  ObservedCache best_;
};

std::string workers_words(const CacheFit& fit) {
  return fmt::format("{} workers{}", fit.workers,
                     fit.routing.empty() ? "" : " with " + fit.routing + " routing");
}

}  // namespace

ObservedCache fit_cache(const RunLookups& run, double hit_rate, std::size_t known_workers) {
  return CacheFitter{run, hit_rate}.fit(known_workers);
}

std::string fit_text(const ObservedCache& observed,
                     const std::function<std::string(Tokens, std::string_view)>& size) {
  const CacheFit fit = observed.fit.value_or(CacheFit{.good = true});
  const std::string hit =
      fmt::format("The server hit {} of input tokens", share_text(observed.hit_rate));
  const std::string predicted = share_text(observed.predicted.hit_rate());
  if (!fit.good) {
    return fmt::format(
        "{}. No cache that was tried fits its hits, so its size is unknown: request by request, "
        "the closest is wrong on {} of the input. `reprise explain RUN` gives the causes of the "
        "misses.",
        hit, share_text(fit.misfit));
  }
  if (fit.slots > 0) {
    return fmt::format("{}. It behaved like a cache of {} of any length, which would hit {}.", hit,
                       count_text(static_cast<std::int64_t>(fit.slots), "whole conversation"),
                       predicted);
  }
  const std::string least = size(observed.capacity.low, " tokens");
  if (!observed.capacity.high && fit.workers == 1) {
    return fmt::format(
        "{}, and an unlimited cache would hit {}. No eviction shows: its cache held at least {}.",
        hit, predicted, least);
  }
  if (!observed.capacity.high) {
    return fmt::format(
        "{}. It behaved like {}, which would hit {}. No eviction shows: a worker held at least {}.",
        hit, workers_words(fit), predicted, least);
  }
  const std::string low = size(observed.capacity.low, "");
  const std::string high = size(*observed.capacity.high, "");
  return fmt::format(
      "{}. It behaved like {}an LRU cache of {}, which would hit {}{}.", hit,
      fit.workers > 1 ? workers_words(fit) + ", each with " : "",
      size(observed.capacity.middle(), " tokens"), predicted,
      low == high ? "" : fmt::format("; sizes from {} to {} fit as well", low, high));
}

void add_fit_json(const ObservedCache& observed, Json& run) {
  if (!observed.fit) return;
  const CacheFit& fit = *observed.fit;
  run["fit"] = !fit.good ? "none" : fit.slots > 0 ? "conversations" : "lru";
  run["misfit"] = fit.misfit;
  run["workers"] = fit.good ? Json(fit.workers) : Json();
  run["routing"] = fit.good && !fit.routing.empty() ? Json(fit.routing) : Json();
  run["slots"] = fit.good && fit.slots > 0 ? Json(fit.slots) : Json();
  if (!fit.good) run["predicted_hit_rate"] = nullptr;
  if (!fit.good || fit.slots > 0)
    run["capacity_tokens_low"] = run["capacity_tokens_high"] = nullptr;
}

}  // namespace reprise
