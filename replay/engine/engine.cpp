#include "replay/engine/engine.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/random.hpp"

namespace reprise {

std::string overflow_message(Tokens prompt, const EngineProfile& profile) {
  return fmt::format(
      "This model's maximum context length is {} tokens. However, your request has {} input "
      "tokens, which leaves no room for output.",
      profile.context_limit().n, prompt.n);
}

std::string worker_name(std::size_t worker, const EngineProfile& profile) {
  const auto number = static_cast<std::int64_t>(worker);
  if (profile.all_workers() == 1) return "";
  if (number < profile.workers) return fmt::format("worker-{}", number);
  return fmt::format("prefill-{}", number - profile.workers);
}

Engine::Engine(const EngineProfile& profile, std::uint64_t seed)
    : profile_{profile}, decoding_{profile} {
  check_engine_profile(profile);
  if (profile.prefill_workers == 0) {
    main_pool_ = add_pool(profile_, profile.workers, Pool::Role::both, seed);
  } else {
    // The tiers save prefill, so only the prefill workers have them.
    decoding_.cpu_capacity = decoding_.disk_capacity = {};
    main_pool_ = add_pool(decoding_, profile.workers, Pool::Role::decode, seed);
    prefill_pool_ = add_pool(profile_, profile.prefill_workers, Pool::Role::prefill, seed);
  }
  due_ = Tournament{groups_.size()};
}

Engine::RoutedPool Engine::add_pool(const EngineProfile& sizes, std::int64_t workers,
                                    Pool::Role role, std::uint64_t seed) {
  const std::size_t first = workers_.size();
  for (std::int64_t i = 0; i < workers; ++i) {
    const std::size_t worker = workers_.size();
    workers_.emplace_back(sizes, worker == 0 ? seed : mix(seed, worker), counters_);
    if (i % profile_.data_parallel_size == 0) groups_.push_back({.begin = worker});
    groups_.back().end = worker + 1;
    group_of_.push_back(groups_.size() - 1);
  }
  const Pool pool{static_cast<std::size_t>(workers), role, profile_.block_size, mix(~seed, first),
                  [this, first](std::size_t worker, const RoutedRequest& request) {
                    return workers_[first + worker].memory().find(*request.keys, request.blocks);
                  }};
  const NamedRouter router = find_router(workers > 1 ? profile_.routing : "round-robin");
  return {first, router.make(pool), router.reads_caches, {}};
}

std::optional<Time> Engine::submit(Time now, EngineRequest request) {
  if (request.prompt >= profile_.context_limit()) return std::nullopt;
  const Work intake{.requests = 1, .request_tokens = static_cast<double>(request.prompt.n)};
  Time routed = now;
  if (!threads_free_.empty() && std::ssize(threads_free_) == profile_.frontend_threads) {
    routed = std::max(now, threads_free_.extract(threads_free_.begin()).value());
  }
  routed += engine_duration(seconds_of(intake, profile_));
  if (profile_.frontend_threads > 0) threads_free_.insert(routed);
  const std::uint64_t id = request.id;
  Flight& flight = flights_[id] = {std::move(request), {.arrived = now, .routed = routed}};
  // The front end sorts a burst by length, and dealing it in that order would be unduly even.
  if (!first_pool().reads_caches) flight.dealt = route(first_pool(), flight.request, now);
  arriving_.emplace(routed, id);
  return routed;
}

void Engine::abort(std::uint64_t id) {
  using enum Flight::Stage;
  const auto found = flights_.find(id);
  if (found == flights_.end()) return;
  Flight& flight = found->second;
  const Flight::Stage stage = flight.stage;
  if (stage == front_end) {
    std::erase_if(arriving_, [id](const auto& entry) { return entry.second == id; });
    if (flight.dealt) first_pool().router->ended(id, *flight.dealt - first_pool().first);
  }
  if (const auto giver = flight.journey.prefill_worker) {
    if (stage == prefill_worker) prefill_pool_.router->ended(id, *giver - prefill_pool_.first);
    if (stage <= transfer) release(*giver, id);
  }
  if (stage == transfer || stage == worker) {
    release(flight.journey.worker, id);
    leave_worker(flight);
  }
  flights_.erase(found);
}

void Engine::advance(Time now, std::vector<Emission>& out) {
  for (const std::uint64_t id : done_) flights_.erase(id);
  done_.clear();
  for (auto due = next_wakeup(); due && *due <= now; due = next_wakeup()) {
    now_ = *due;
    // A request that arrives as a step begins is in it.
    if (!arriving_.empty() && arriving_.begin()->first == now_) {
      leave_front_end(flights_.at(arriving_.extract(arriving_.begin()).mapped()));
    } else {
      step(due_.earliest().second, out);
    }
  }
  now_ = now;
}

std::optional<Time> Engine::next_wakeup() const {
  const Time due =
      std::min(due_.earliest().first, arriving_.empty() ? Time::max() : arriving_.begin()->first);
  return due == Time::max() ? std::nullopt : std::optional{due};
}

bool Engine::reset_prefix_cache() {
  if (std::ranges::any_of(workers_, &Worker::holds_memory)) return false;
  for (Worker& worker : workers_) worker.reset_memory();
  return true;
}

void Engine::audit() {
  while (seen_.size() < workers_.size()) seen_.emplace_back(PagedCache::kUnlimited);
}

EngineLoad Engine::load(std::size_t worker) const {
  EngineLoad load = workers_[worker].load();
  // With several, a request in the front end belongs to none yet.
  if (workers_.size() == 1) load.waiting += arriving_.size();
  return load;
}

void Engine::leave_front_end(Flight& flight) {
  const std::size_t worker =
      flight.dealt ? *flight.dealt : route(first_pool(), flight.request, now_);
  if (!seen_.empty()) record_misses(flight, worker);
  if (profile_.prefill_workers > 0) {
    flight.stage = Flight::Stage::prefill_worker;
    flight.journey.prefill_worker = worker;
    return enqueue(flight, worker, {.transfer = Sequence::Transfer::gives});
  }
  flight.stage = Flight::Stage::worker;
  flight.journey.worker = worker;
  enqueue(flight, worker, {});
}

std::size_t Engine::route(RoutedPool& pool, const EngineRequest& request, Time now) {
  const RoutedRequest routed{request.id, &request.keys, request.keys.size(), request.session};
  std::size_t worker = 0;
  if (profile_.session_affinity_s > 0 && request.conversation) {
    const auto [found, is_new] = pool.homes.try_emplace(*request.conversation);
    Home& home = found->second;
    const bool expired = is_new || to_seconds(now - home.last_use) > profile_.session_affinity_s;
    home = {expired ? pool.router->choose(routed) : home.worker, now};
    worker = home.worker;
  } else {
    worker = pool.router->choose(routed);
  }
  pool.router->sent(routed, worker);
  return pool.first + worker;
}

void Engine::enqueue(Flight& flight, std::size_t worker, Sequence sequence) {
  EngineRequest& request = flight.request;
  const bool gives = sequence.transfer == Sequence::Transfer::gives;
  sequence.id = request.id;
  sequence.prompt = sequence.length = request.prompt;
  sequence.limit =
      std::min(request.prompt + (gives ? Tokens{1} : request.max_output), profile_.context_limit());
  sequence.journey = &flight.journey;
  if (gives) {
    sequence.keys = request.keys;
  } else {
    sequence.keys = std::move(request.keys);
  }
  // Output takes room in the cache too, though only its own request can use it again.
  sequence.keys.append(mix(request.id, 0),
                       whole_blocks(sequence.limit, profile_.block_size) - sequence.keys.size());
  workers_[worker].submit(std::move(sequence));
  wake(worker);
}

void Engine::record_misses(Flight& flight, std::size_t worker) {
  const BlockKeys& keys = flight.request.keys;
  const Blocks limit = whole_blocks(flight.request.prompt - Tokens{1}, profile_.block_size);
  Journey& journey = flight.journey;
  journey.seen_here = tokens_in(seen_[worker].match(keys, limit), profile_.block_size);
  seen_[worker].store(keys, keys.size());
  for (std::size_t other = prefill_pool_.first; other < workers_.size(); ++other) {
    if (other == worker) continue;
    const Tokens held = workers_[other].memory().find(keys, limit).all();
    journey.held_elsewhere = std::max(journey.held_elsewhere, held);
  }
}

// Ends the group's step and begins the next, which lasts as long as its slowest worker's.
void Engine::step(std::size_t group, std::vector<Emission>& out) {
  Group& state = groups_[group];
  if (state.stepping) {
    const std::size_t before = out.size();
    for (std::size_t i = state.begin; i < state.end; ++i) workers_[i].end_step(now_, out);
    if (std::cmp_less(state.begin, profile_.workers)) {
      for (std::size_t i = before; i < out.size(); ++i) {
        out[i].group = group;
        if (out[i].first || out[i].last) follow(out[i]);
      }
    } else {
      for (std::size_t i = before; i < out.size(); ++i) hand_over(out[i]);
      out.resize(before);
    }
  }
  Duration length{};
  for (std::size_t i = state.begin; i < state.end; ++i) {
    length = std::max(length, workers_[i].begin_step(now_));
  }
  state.stepping = length > Duration{};
  Time due = state.stepping ? now_ + length : Time::max();
  for (std::size_t i = state.begin; !state.stepping && i < state.end; ++i) {
    due = std::min(due, workers_[i].next_load().value_or(Time::max()));
  }
  due_.set(group, due);
}

void Engine::hand_over(const Emission& prefilled) {
  Flight& flight = flights_.at(prefilled.request);
  Journey& journey = flight.journey;
  prefill_pool_.router->ended(prefilled.request,
                              journey.prefill_worker.value_or(0) - prefill_pool_.first);
  flight.stage = Flight::Stage::transfer;
  journey.prefilled = now_;
  journey.worker = route(main_pool_, flight.request, now_);
  enqueue(flight, journey.worker,
          {.cached = prefilled.cached, .started = true, .transfer = Sequence::Transfer::takes});
}

void Engine::follow(const Emission& emission) {
  Flight& flight = flights_.at(emission.request);
  if (emission.first) {
    main_pool_.router->prefilled(emission.request, flight.journey.worker);
    flight.stage = Flight::Stage::worker;
    if (const auto giver = flight.journey.prefill_worker) {
      release(*giver, emission.request);
    } else {
      flight.journey.prefilled = now_;
    }
  }
  if (!emission.last) return;
  leave_worker(flight);
  done_.push_back(emission.request);
}

void Engine::leave_worker(Flight& flight) {
  main_pool_.router->ended(flight.request.id, flight.journey.worker);
  flight.stage = Flight::Stage::done;
  if (profile_.session_affinity_s == 0 || !flight.request.conversation) return;
  for (RoutedPool* pool : {&main_pool_, &prefill_pool_}) {
    const auto home = pool->homes.find(*flight.request.conversation);
    if (home != pool->homes.end()) home->second.last_use = now_;
  }
}

void Engine::release(std::size_t worker, std::uint64_t id) {
  workers_[worker].abort(id);
  // The queue may have stood behind this request alone.
  if (workers_[worker].load().waiting > 0) wake(worker);
}

void Engine::wake(std::size_t worker) {
  if (!groups_[group_of_[worker]].stepping) due_.set(group_of_[worker], now_);
}

}  // namespace reprise
