// A simulated LLM deployment: a front end, routers and workers. It is told the time, and has no
// clock, socket or thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/block_keys.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/engine/routers/router.hpp"
#include "replay/engine/step_cost.hpp"
#include "replay/engine/tournament.hpp"
#include "replay/engine/worker.hpp"

namespace reprise {

struct EngineRequest {
  std::uint64_t id = 0;                       // Never used twice.
  BlockKeys keys;                             // Of the prompt's whole blocks.
  Tokens prompt;                              // At least 1.
  Tokens max_output;                          // At least 1. The context limit lowers it.
  std::optional<std::uint64_t> session;       // For sticky routing.
  std::optional<std::uint64_t> conversation;  // For affinity.
};

// What vLLM says of a prompt that submit() refuses.
std::string overflow_message(Tokens prompt, const EngineProfile& profile);

// Such as "worker-0" or "prefill-1". Empty if there is only one.
std::string worker_name(std::size_t worker, const EngineProfile& profile);

class Engine {
 public:
  // Throws InputError if the profile is impossible. The seed decides which drafts are accepted.
  Engine(const EngineProfile& profile, std::uint64_t seed);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // When the front end will be done with the request, and send the response headers.
  // None if the prompt leaves no room for output within the context limit.
  std::optional<Time> submit(Time now, EngineRequest request);

  // Frees what the request holds. Its computed blocks stay cached.
  void abort(std::uint64_t id);

  // Runs every step that ends by `now`.
  void advance(Time now, std::vector<Emission>& out);

  // Empty while there is nothing to do.
  std::optional<Time> next_wakeup() const;

  // False while requests hold blocks.
  bool reset_prefix_cache();

  // From now on, journeys say what other workers, and a cache without a limit, would have hit.
  void audit();

  const EngineProfile& profile() const { return profile_; }
  const EngineCounters& counters() const { return counters_; }  // Of all workers.
  EngineLoad load(std::size_t worker = 0) const;

 private:
  // Workers that step together.
  struct Group {
    std::size_t begin = 0;
    std::size_t end = 0;
    bool stepping = false;
  };
  struct Home {
    std::size_t worker = 0;
    Time last_use;
  };
  struct RoutedPool {
    std::size_t first = 0;  // Its workers' numbers start here.
    std::unique_ptr<Router> router;
    bool reads_caches = false;
    std::unordered_map<std::uint64_t, Home> homes;  // By conversation, under affinity.
  };
  struct Flight {
    enum class Stage : std::uint8_t { front_end, prefill_worker, transfer, worker, done };
    EngineRequest request;
    Journey journey;
    Stage stage = Stage::front_end;
    std::optional<std::size_t> dealt;  // Its first worker, if that was chosen on arrival.
  };

  RoutedPool add_pool(const EngineProfile& sizes, std::int64_t workers, Pool::Role role,
                      std::uint64_t seed);
  void leave_front_end(Flight& flight);
  RoutedPool& first_pool() { return profile_.prefill_workers > 0 ? prefill_pool_ : main_pool_; }
  std::size_t route(RoutedPool& pool, const EngineRequest& request, Time now);
  void enqueue(Flight& flight, std::size_t worker, Sequence sequence);
  void record_misses(Flight& flight, std::size_t worker);
  void step(std::size_t group, std::vector<Emission>& out);
  void hand_over(const Emission& prefilled);
  void follow(const Emission& emission);
  void leave_worker(Flight& flight);
  void release(std::size_t worker, std::uint64_t id);
  void wake(std::size_t worker);

  EngineProfile profile_;
  EngineProfile decoding_;  // Of the workers behind a prefill pool.
  EngineCounters counters_;
  std::deque<Worker> workers_;  // Then the prefill workers.
  std::vector<std::size_t> group_of_;
  std::vector<Group> groups_;
  Tournament due_;  // By group.
  RoutedPool main_pool_;
  RoutedPool prefill_pool_;
  std::multiset<Time> threads_free_;             // Of the front end, if it has a limit.
  std::multimap<Time, std::uint64_t> arriving_;  // By the time they leave the front end.
  std::unordered_map<std::uint64_t, Flight> flights_;
  std::vector<std::uint64_t> done_;  // Flights whose journeys the last emissions point to.
  std::vector<PagedCache> seen_;     // By worker, under audit().
  Time now_;
};

}  // namespace reprise
