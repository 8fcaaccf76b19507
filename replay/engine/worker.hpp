// One worker of the simulated engine: continuous batching over its KV memory, as vLLM schedules it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/random.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/engine/memory/kv_memory.hpp"
#include "replay/engine/sequence.hpp"

namespace reprise {

struct EngineCounters {
  Tokens prompt;  // These four count a request when it first runs, where it is prefilled.
  Tokens gpu_hits;
  Tokens cpu_hits;
  Tokens disk_hits;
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

// Never zero, so that virtual time moves on, and never so long that Time overflows.
Duration engine_duration(double seconds);

class Worker {
 public:
  // `profile` and `counters` must outlive it. The seed decides which drafts are accepted.
  Worker(const EngineProfile& profile, std::uint64_t seed, EngineCounters& counters);

  void submit(Sequence sequence) { waiting_.push_back(std::move(sequence)); }

  // Frees what the request holds. Its computed blocks stay cached.
  void abort(std::uint64_t id);

  // Schedules a step and returns its length; zero if there is nothing to compute.
  Duration begin_step(Time start);

  // A sequence that gives its KV away ends with one emission, and holds its memory until abort().
  void end_step(Time end, std::vector<Emission>& out);

  // Between steps, whatever runs is waiting for its blocks.
  std::optional<Time> next_load() const;

  bool holds_memory() const { return !running_.empty() || !giving_.empty(); }
  // Only while it holds none.
  void reset_memory();

  const KvMemory& memory() const { return *memory_; }
  EngineLoad load() const { return {running_.size(), waiting_.size(), memory_->usage()}; }

 private:
  struct Step;

  bool is_alone(const Step& step) const;
  void schedule_running(Step& step);
  bool admit_next(Step& step);
  bool admit(Sequence& sequence, Step& step);
  void prefill(std::size_t index, Step& step);
  void decode(Sequence& sequence, Step& step);
  bool make_room(std::size_t index, Tokens length, Step& step);
  void release(Sequence& sequence);

  const EngineProfile& profile_;
  EngineCounters* counters_;
  Random random_;
  Random jitter_;  // Apart, so that noise does not change which drafts are accepted.
  std::unique_ptr<KvMemory> memory_;
  std::deque<Sequence> waiting_;
  std::vector<Sequence> running_;  // In order of admission, unless it has slots.
  std::unordered_map<std::uint64_t, Sequence> giving_;
  Time step_start_;
  Time link_free_;                 // When the loads and transfers asked for so far are done.
  std::optional<double> full_at_;  // The usage at which the queue's head did not fit.
};

}  // namespace reprise
