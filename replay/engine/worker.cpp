#include "replay/engine/worker.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "replay/engine/step_cost.hpp"

namespace reprise {
namespace {

bool is_done(const Sequence& sequence) { return sequence.length == sequence.limit; }

}  // namespace

struct Worker::Step {
  Time start;
  Tokens budget;
  Tokens longest_chunk;
  Work work;
  std::int64_t batch = 0;  // Decoding requests,
  Tokens context;          // and their lengths.
  double stall_seconds = 0;
  bool preempted = false;
  Time planned = Time::max();  // A request that came later is not in it.

  Tokens chunk_budget() const { return std::min(budget, longest_chunk); }
  bool knows_of(const Sequence& waiting) const {
    return std::max(waiting.journey->routed, waiting.journey->prefilled) <= planned;
  }
};

Duration engine_duration(double seconds) { return from_seconds(std::clamp(seconds, 1e-6, 1e6)); }

Worker::Worker(const EngineProfile& profile, std::uint64_t seed, EngineCounters& counters)
    : profile_{profile},
      counters_{&counters},
      random_{seed},
      jitter_{mix(seed, profile.jitter_seed)} {
  reset_memory();
}

void Worker::reset_memory() {
  memory_ = profile_.kv_slots > 0 ? make_slot_memory(profile_) : make_paged_memory(profile_);
}

void Worker::abort(std::uint64_t id) {
  full_at_.reset();
  if (auto given = giving_.extract(id)) return release(given.mapped());
  const auto running = std::ranges::find(running_, id, &Sequence::id);
  if (running == running_.end()) {
    std::erase_if(waiting_, [id](const Sequence& sequence) { return sequence.id == id; });
    return;
  }
  release(*running);
  running_.erase(running);
}

std::optional<Time> Worker::next_load() const {
  if (running_.empty()) return std::nullopt;
  return std::ranges::min_element(running_, {}, &Sequence::loaded)->loaded;
}

Duration Worker::begin_step(Time start) {
  const Tokens budget = profile_.max_num_batched_tokens;
  Step step{start, budget, budget, {.steps = 1}};
  const auto plan = [&] {
    step.preempted = false;
    if (profile_.long_prefill_token_threshold.n > 0) {
      step.longest_chunk = is_alone(step) ? budget : profile_.long_prefill_token_threshold;
    }
    if (profile_.kv_slots > 0) {
      // llama.cpp fills its free slots first. It then decodes, and prefills in the slots' order.
      while (admit_next(step)) continue;
      std::ranges::sort(running_, {}, [](const Sequence& s) {
        return std::pair{!s.decoding, s.slot};
      });
    }
    schedule_running(step);
    while (step.budget.n > 0 && !step.preempted && admit_next(step)) {
      if (running_.back().loaded <= start) prefill(running_.size() - 1, step);
    }
  };
  const Time previous = std::exchange(step_start_, start);
  if (profile_.async_scheduling > 0) {
    // It was planned as the last step began, so what ended in that one still held its memory.
    step.planned = previous;
    plan();
    for (Sequence& sequence : running_) {
      if (is_done(sequence)) release(sequence);
    }
    std::erase_if(running_, is_done);
    step.planned = Time::max();
  }
  if (step.budget == budget) plan();
  if (step.budget == budget && step.preempted) plan();  // Nothing else would wake the worker.
  if (step.budget == budget) return {};
  if (step.work.prefill_tokens > 0) {
    memory_->close_step();
    full_at_.reset();
  }
  step.work.add_decode(static_cast<double>(step.batch), static_cast<double>(step.context.n),
                       profile_.draft_length);
  if (step.batch > 0) step.work.mixed_steps = step.work.prefill_steps;
  // Log-normal with a mean of 1, so that the costs keep their meaning.
  const double spread = profile_.step_jitter;
  const double noise = spread > 0 ? std::exp(spread * (jitter_.normal() - spread / 2)) : 1;
  return engine_duration(noise * seconds_of(step.work, profile_) + step.stall_seconds);
}

void Worker::end_step(Time end, std::vector<Emission>& out) {
  bool any_done = false;
  for (Sequence& sequence : running_) {
    const Tokens gain = std::exchange(sequence.gain, {});
    if (gain.n == 0) continue;
    const bool first = sequence.length == sequence.prompt;
    sequence.length += gain;
    sequence.computed = sequence.length - Tokens{1};
    const bool done = is_done(sequence);
    out.push_back({sequence.id, end, gain, sequence.cached.value_or(Tokens{}), first, done,
                   sequence.journey});
    any_done |= done;
    if (sequence.transfer == Sequence::Transfer::gives) {
      giving_.emplace(sequence.id, sequence);
      continue;
    }
    counters_->generated += gain;
    if (done && profile_.async_scheduling == 0) release(sequence);
  }
  if (!any_done) return;
  std::erase_if(running_, [&](const Sequence& s) {
    return is_done(s) && (profile_.async_scheduling == 0 || giving_.contains(s.id));
  });
}

// A request that is alone holds up no other.
bool Worker::is_alone(const Step& step) const {
  if (running_.size() > 1) return false;
  const std::size_t second = 1 - running_.size();
  return waiting_.size() <= second || !step.knows_of(waiting_[second]);
}

void Worker::schedule_running(Step& step) {
  for (std::size_t i = 0; i < running_.size() && step.budget.n > 0; ++i) {
    if (running_[i].loaded > step.start || is_done(running_[i])) continue;
    if (!running_[i].decoding) {
      prefill(i, step);
      continue;
    }
    const Tokens draft{profile_.draft_length};
    if (step.budget > draft &&
        make_room(i, std::min(running_[i].length + draft, running_[i].limit), step)) {
      decode(running_[i], step);
    }
  }
}

// First come, first served: nothing passes a request that does not fit.
bool Worker::admit_next(Step& step) {
  if (waiting_.empty() || std::ssize(running_) >= profile_.max_num_seqs) return false;
  if (full_at_ && memory_->usage() >= *full_at_) return false;
  if (!step.knows_of(waiting_.front())) return false;
  if (!admit(waiting_.front(), step)) {
    full_at_ = memory_->usage();
    return false;
  }
  full_at_.reset();
  running_.push_back(std::move(waiting_.front()));
  waiting_.pop_front();
  return true;
}

bool Worker::admit(Sequence& sequence, Step& step) {
  const std::optional<Admission> admission = memory_->admit(sequence, step.chunk_budget());
  if (!admission) return false;
  const TierHits& hits = admission->hits;
  step.stall_seconds += admission->stall_seconds;
  Overheads& overheads = sequence.journey->overheads;
  overheads.stall_seconds += admission->stall_seconds;
  sequence.decoding = false;
  sequence.computed = hits.all();
  const auto load = [&](double seconds) {
    sequence.loaded = link_free_ = std::max(link_free_, step.start) + engine_duration(seconds);
  };
  if (admission->load_seconds > 0) {
    load(admission->load_seconds);
    overheads.from_cpu = hits.cpu;
    overheads.from_disk = hits.disk;
  }
  if (sequence.transfer == Sequence::Transfer::takes) {
    // It pulls what it lacks, and computes the last token again. A preemption costs a prefill.
    const double pull = static_cast<double>((sequence.prompt - hits.all()).n) *
                        profile_.transfer_us_per_token * 1e-6;
    load(pull);
    overheads.transfer_seconds = pull + profile_.transfer_ms * 1e-3;
    sequence.loaded += from_seconds(profile_.transfer_ms * 1e-3);
    sequence.computed = sequence.prompt - Tokens{1};
    sequence.transfer = Sequence::Transfer::none;
    if (profile_.decode_reports_hits > 0) sequence.cached = hits.all();
  }
  if (sequence.cached) return true;
  sequence.cached = hits.all();
  sequence.journey->loading = std::max(sequence.loaded, step.start) - step.start;
  counters_->prompt += sequence.prompt;
  counters_->gpu_hits += hits.gpu;
  counters_->cpu_hits += hits.cpu;
  counters_->disk_hits += hits.disk;
  return true;
}

void Worker::prefill(std::size_t index, Step& step) {
  Sequence& sequence = running_[index];
  const Tokens from = sequence.computed;
  const Tokens end = memory_->chunk_end(sequence, step.chunk_budget());
  if (end == from || !make_room(index, end, step)) return;
  if (!std::exchange(sequence.started, true)) sequence.journey->started = step.start;
  step.budget -= end - from;
  step.work.add_prefill(from, end - from);
  if ((end - from).n > 1) step.work.prefill_steps = 1;  // One token runs as a decode does.
  sequence.computed = end;
  const double stall = memory_->prefilled(sequence);
  step.stall_seconds += stall;
  sequence.journey->overheads.stall_seconds += stall;
  full_at_.reset();  // The queue's head may share these blocks.
  sequence.decoding = end == sequence.length;
  if (sequence.decoding) sequence.gain = Tokens{1};
}

void Worker::decode(Sequence& sequence, Step& step) {
  const Tokens draft{profile_.draft_length};
  step.budget -= draft + Tokens{1};
  ++step.batch;
  step.context += sequence.length;
  Tokens accepted;
  if (draft.n > 0) {
    // The whole part of the mean, and one more as often as its fraction says.
    const double mean = profile_.acceptance_length - 1;
    accepted.n =
        static_cast<std::int64_t>(mean) + (random_.chance(mean - std::floor(mean)) ? 1 : 0);
    ++counters_->drafts;
    counters_->drafted += draft;
    counters_->accepted += accepted;
  }
  sequence.gain = std::min(accepted + Tokens{1}, sequence.limit - sequence.length);
}

// Preempts the newest requests until running_[index] can reach `length`. False if it had to go
// itself.
bool Worker::make_room(std::size_t index, Tokens length, Step& step) {
  Sequence& sequence = running_[index];
  if (length <= sequence.room) return true;
  while (!memory_->grow(sequence, length)) {
    release(running_.back());
    if (!is_done(running_.back())) {
      waiting_.push_front(std::move(running_.back()));
      ++counters_->preemptions;
      step.preempted = true;
    }
    running_.pop_back();
    if (index == running_.size()) return false;
  }
  return true;
}

void Worker::release(Sequence& sequence) {
  memory_->release(sequence);
  full_at_.reset();
}

}  // namespace reprise
