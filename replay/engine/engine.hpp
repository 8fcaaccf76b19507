// A simulated LLM engine: continuous batching over a paged prefix cache. It is told the time, and
// has no clock, socket or thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "base/units.hpp"
#include "replay/engine/block_keys.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/engine/paged_cache.hpp"
#include "replay/engine/step_cost.hpp"

namespace reprise {

struct EngineRequest {
  std::uint64_t id = 0;  // Never used twice.
  BlockKeys keys;        // Of the prompt's whole blocks.
  Tokens prompt;         // At least 1.
  Tokens max_output;     // At least 1. The context limit lowers it.
};

// What one step gave one request.
struct Emission {
  std::uint64_t request = 0;
  Time at;
  Tokens tokens;
  Tokens cached;  // Of the prompt, in either tier, when the request first ran.
  bool last = false;
};

struct EngineCounters {
  Tokens prompt;  // These three count a request when it first runs.
  Tokens gpu_hits;
  Tokens cpu_hits;
  Tokens generated;
  std::int64_t preemptions = 0;
  std::int64_t drafts = 0;
  Tokens drafted;
  Tokens accepted;
};

struct EngineLoad {
  std::size_t running = 0;
  std::size_t waiting = 0;
  double kv_usage = 0;  // The share that running requests hold.
};

// What vLLM says of a prompt that submit() refuses.
std::string overflow_message(Tokens prompt, const EngineProfile& profile);

class Engine {
 public:
  // Throws InputError if the profile is impossible. The seed decides which drafts are accepted.
  Engine(const EngineProfile& profile, std::uint64_t seed);

  // False if the prompt leaves no room for output within the context limit.
  bool submit(Time now, EngineRequest request);

  // Frees what the request holds. Its computed blocks stay cached.
  void abort(std::uint64_t id);

  // Runs every step that ends by `now`.
  void advance(Time now, std::vector<Emission>& out);

  // Empty while there is nothing to do.
  std::optional<Time> next_wakeup() const;

  // False while requests hold blocks.
  bool reset_prefix_cache();

  const EngineProfile& profile() const { return profile_; }
  const EngineCounters& counters() const { return counters_; }
  EngineLoad load() const;

 private:
  struct Sequence {
    std::uint64_t id = 0;
    Tokens prompt;
    Tokens length;    // The prompt and the output so far.
    Tokens limit;     // Its length when done.
    Tokens computed;  // Tokens that have KV. A decoding sequence lacks only its last.
    Tokens gain;      // Output at the end of this step.
    bool decoding = false;
    Time loaded;  // When its blocks from the CPU tier are in place.
    std::optional<Tokens> cached;
    PagedCache::Lease lease;
    BlockKeys keys;
  };
  struct Step {
    Time start;
    Tokens budget;
    Work work;
  };

  void begin_step(Time start);
  void end_step(Time end, std::vector<Emission>& out);
  void schedule_running(Step& step);
  void admit_waiting(Step& step);
  bool admit(Sequence& sequence, Time now);
  void prefill(Sequence& sequence, Step& step);
  void decode(Sequence& sequence, Step& step);
  bool make_room(std::size_t index);
  void release(Sequence& sequence);
  Blocks whole(Tokens tokens) const { return whole_blocks(tokens, profile_.block_size); }
  Tokens tokens(Blocks blocks) const { return tokens_in(blocks, profile_.block_size); }

  EngineProfile profile_;
  Random random_;
  Random jitter_;  // Apart, so that noise does not change which drafts are accepted.
  PagedCache gpu_;
  PagedCache cpu_;
  std::multimap<Time, Sequence> arriving_;  // By the time they reach the queue.
  std::deque<Sequence> waiting_;
  std::vector<Sequence> running_;  // In order of admission.
  std::optional<Time> step_end_;
  Time link_free_;            // When the CPU tier has finished the loads asked of it.
  bool out_of_room_ = false;  // The queue's head did not fit, and nothing was freed since.
  Time now_;                  // Of the last advance().
  EngineCounters counters_;
};

}  // namespace reprise
