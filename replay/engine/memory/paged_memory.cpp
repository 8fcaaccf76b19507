#include <algorithm>

#include "replay/engine/memory/checkpoints.hpp"
#include "replay/engine/memory/kv_memory.hpp"

namespace reprise {
namespace {

// Every prompt is written through to the CPU and disk tiers.
class PagedMemory : public KvMemory {
 public:
  explicit PagedMemory(const EngineProfile& profile)
      : profile_{profile},
        checkpoints_{profile},
        gpu_{checkpoints_.blocks_in(profile.kv_capacity)},
        cpu_{checkpoints_.blocks_in(profile.cpu_capacity)},
        disk_{checkpoints_.blocks_in(profile.disk_capacity)} {}

  TierHits find(const BlockKeys& keys, Blocks limit) const override {
    return by_tier([&](const PagedCache& tier) { return tier.match(keys, limit); });
  }

  std::optional<Admission> admit(Sequence& sequence, Tokens budget) override {
    // The last token is always computed, since it yields the next.
    const Blocks reusable = whole(sequence.length - Tokens{1});
    Blocks matched;
    const TierHits hits = by_tier([&](const PagedCache& tier) {
      const Blocks here = tier.match(sequence.keys, reusable);
      matched = std::max(matched, here);
      return checkpoints_.resumable(tier, sequence.keys, here);
    });
    const Blocks resumed = whole(hits.all());
    if (checkpoints_.is_being_computed(sequence.keys, resumed)) return std::nullopt;
    const bool takes = sequence.transfer == Sequence::Transfer::takes;
    const Tokens from = takes ? sequence.length - Tokens{1} : hits.all();
    const bool loads = takes || from > hits.gpu;
    if (!loads && aligned_end(from, sequence.length, budget) == from) return std::nullopt;
    const Blocks pages = checkpoints_.prefill_room(from, sequence.length);
    const Blocks needed = cover(sequence.length) - gpu_.held(sequence.keys, whole(hits.gpu)) +
                          pages + checkpoints_.room_to_resume(gpu_, sequence.keys, resumed);
    if (holders_ > 0 && gpu_.in_use() + needed > gpu_.capacity()) return std::nullopt;
    ++holders_;
    sequence.lease =
        gpu_.acquire(sequence.keys, whole(hits.gpu), resumed).value_or(PagedCache::Lease{});
    sequence.room = {};
    sequence.resumed = resumed;
    sequence.junction = matched > resumed ? matched : Blocks{};
    sequence.planned_from = from;
    checkpoints_.resume(gpu_, sequence);
    // A prompt evicts only as it is computed. One that waits for its KV keeps its room meanwhile.
    if (loads) {
      gpu_.resize(sequence.lease, cover(sequence.length));
      gpu_.resize(sequence.pages.unnamed, pages);
    }
    return Admission{hits, seconds(whole(hits.cpu), profile_.cpu_us_per_token) +
                               seconds(whole(hits.disk), profile_.disk_us_per_token)};
  }

  bool grow(Sequence& sequence, Tokens length) override {
    const Blocks needed = std::max(cover(length), sequence.lease.total);
    if (!checkpoints_.any()) {
      if (!gpu_.resize(sequence.lease, needed)) return false;
      sequence.room = tokens(needed);
      return true;
    }
    // A step that is planned ahead cannot know that the one before it is over.
    checkpoints_.slide(gpu_, sequence,
                       profile_.async_scheduling > 0 ? sequence.planned_from : sequence.computed);
    // The state of a draft has a page of its own.
    const Tokens end = sequence.decoding ? sequence.length : length;
    if (!checkpoints_.reserve(gpu_, sequence, end) || !gpu_.resize(sequence.lease, needed)) {
      if (holders_ > 1) return false;
      // Rounding must not keep out a request within the context limit.
      checkpoints_.drop(gpu_, sequence);
      gpu_.resize(sequence.lease, needed);
    }
    sequence.planned_from = sequence.computed;
    return true;
  }

  Tokens chunk_end(const Sequence& sequence, Tokens budget) const override {
    Tokens end = aligned_end(sequence.computed, sequence.length, budget);
    if (!checkpoints_.has_state()) return end;
    for (const Blocks stop :
         {cover(sequence.computed), sequence.junction, whole(sequence.length - Tokens{1})}) {
      if (tokens(stop) > sequence.computed) end = std::min(end, tokens(stop));
    }
    return end;
  }

  double prefilled(Sequence& sequence) override {
    const Blocks from = std::max(sequence.resumed, sequence.lease.shared);
    gpu_.share(sequence.lease, sequence.keys, whole(sequence.computed));
    checkpoints_.share(gpu_, sequence, from);
    if (sequence.computed < sequence.length) return 0;
    write(disk_, sequence);
    return seconds(write(cpu_, sequence), profile_.cpu_write_us_per_token);
  }

  void close_step() override { checkpoints_.close_step(); }

  void release(Sequence& sequence) override {
    const Blocks computed = sequence.decoding ? whole(sequence.computed) : sequence.lease.shared;
    // Only a request that was preempted comes back for its output.
    if (sequence.length < sequence.limit) gpu_.share(sequence.lease, sequence.keys, computed);
    gpu_.release(sequence.lease, computed - sequence.lease.shared);
    checkpoints_.release(gpu_, sequence);
    --holders_;
  }

  double usage() const override {
    return static_cast<double>(gpu_.in_use().n) / static_cast<double>(gpu_.capacity().n);
  }

 private:
  template <class Leading>
  TierHits by_tier(Leading leading) const {
    const Blocks gpu = leading(gpu_);
    const Blocks cpu = cpu_.capacity().n > 0 ? std::max(gpu, leading(cpu_)) : gpu;
    const Blocks disk = disk_.capacity().n > 0 ? std::max(cpu, leading(disk_)) : cpu;
    return {tokens(gpu), tokens(cpu - gpu), tokens(disk - cpu)};
  }

  // A state can be saved only at the end of a block, and only where a step ends.
  Tokens aligned_end(Tokens from, Tokens length, Tokens budget) const {
    const Tokens end = std::min(length, from + budget);
    if (!checkpoints_.has_state() || end == length) return end;
    if (tokens(whole(end)) > from) return tokens(whole(end));
    // It waits for a step with a whole block to spare, unless there can be none.
    const Tokens threshold = profile_.long_prefill_token_threshold;
    const Tokens most =
        std::min(profile_.max_num_batched_tokens, threshold.n > 0 ? threshold : length);
    return profile_.block_size <= most ? from : end;
  }

  // Returns how many blocks were new.
  Blocks write(PagedCache& tier, const Sequence& sequence) const {
    if (tier.capacity().n == 0) return {};
    const Blocks added = tier.store(sequence.keys, whole(sequence.prompt));
    return added + checkpoints_.store(tier, sequence);
  }

  double seconds(Blocks blocks, double us_per_token) const {
    return checkpoints_.memory_of(blocks) * us_per_token * 1e-6;
  }
  Blocks whole(Tokens count) const { return whole_blocks(count, profile_.block_size); }
  Blocks cover(Tokens count) const { return covering_blocks(count, profile_.block_size); }
  Tokens tokens(Blocks blocks) const { return tokens_in(blocks, profile_.block_size); }

  const EngineProfile& profile_;
  Checkpoints checkpoints_;
  PagedCache gpu_;
  PagedCache cpu_;
  PagedCache disk_;
  std::size_t holders_ = 0;  // Sequences that were admitted and not released.
};

}  // namespace

std::unique_ptr<KvMemory> make_paged_memory(const EngineProfile& profile) {
  return std::make_unique<PagedMemory>(profile);
}

}  // namespace reprise
