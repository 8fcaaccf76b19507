#include <algorithm>
#include <deque>
#include <unordered_set>
#include <vector>

#include "replay/engine/memory/kv_memory.hpp"

namespace reprise {
namespace {

// llama.cpp's thresholds.
constexpr double kLeastSlotSimilarity = 0.1;  // Of the prompt, to choose a slot for its content.
constexpr double kLeastKeptUnsaved = 0.5;     // Of a slot's content; with less, it is saved first.
constexpr double kLeastKeptOfSaved = 0.25;    // Of a saved conversation, to load it.

// Slots share nothing, and a request that takes one overwrites all but their common prefix.
// The CPU and disk tiers hold whole conversations, and the worker stalls while it copies them.
// As each request starts, every idle slot that they lack is copied, as with --cache-idle-slots.
class SlotMemory : public KvMemory {
 public:
  explicit SlotMemory(const EngineProfile& profile)
      : profile_{profile}, slots_(static_cast<std::size_t>(profile.kv_slots)) {}

  TierHits find(const BlockKeys& keys, Blocks limit) const override {
    Tokens gpu;
    Tokens anywhere;
    for (const Slot& slot : slots_) gpu = std::max(gpu, common(slot.held, keys, limit));
    for (const Held& held : saved_) anywhere = std::max(anywhere, common(held, keys, limit));
    return {gpu, std::max(anywhere, gpu) - gpu, {}};
  }

  std::optional<Admission> admit(Sequence& sequence, Tokens /*budget*/) override {
    const Blocks limit = whole_blocks(sequence.length - Tokens{1}, profile_.block_size);
    Slot* similar = nullptr;
    Slot* oldest = nullptr;
    Tokens hit;
    for (Slot& slot : slots_) {
      if (slot.busy) continue;
      if (oldest == nullptr || slot.held.use < oldest->held.use) oldest = &slot;
      const Tokens here = common(slot.held, sequence.keys, limit);
      if (here <= hit || share(here, sequence.length) <= kLeastSlotSimilarity) continue;
      similar = &slot;
      hit = here;
    }
    if (oldest == nullptr) return std::nullopt;
    Slot& slot = similar != nullptr ? *similar : *oldest;
    Admission admission{{.gpu = common(slot.held, sequence.keys, limit)}};
    const bool tiered = profile_.has_tiers();
    if (tiered && (similar == nullptr || share(hit, slot.held.length) < kLeastKeptUnsaved)) {
      save(slot.held, admission);
      load(slot.held, sequence.keys, limit, admission);
    }
    slot.held = {sequence.keys, sequence.length};
    slot.busy = true;
    for (const Slot& other : slots_) {
      if (tiered && !other.busy) save(other.held, admission);
    }
    sequence.slot = static_cast<std::size_t>(&slot - slots_.data());
    sequence.room = sequence.limit;
    return admission;
  }

  bool grow(Sequence&, Tokens) override { return true; }

  void release(Sequence& sequence) override {
    Slot& slot = slots_[sequence.slot];
    slot.held.length = sequence.computed;
    slot.busy = false;
    slot.held.use = ++uses_;
  }

  double usage() const override {
    return static_cast<double>(std::ranges::count(slots_, true, &Slot::busy)) /
           static_cast<double>(slots_.size());
  }

 private:
  struct Held {
    BlockKeys keys;
    Tokens length;
    std::uint64_t use = 0;  // Counts the requests that have ended.
  };
  struct Slot {
    Held held;
    bool busy = false;
  };

  static double share(Tokens part, Tokens whole) {
    return static_cast<double>(part.n) / static_cast<double>(std::max<std::int64_t>(1, whole.n));
  }
  static double seconds(Tokens count, double us_per_token) {
    return static_cast<double>(count.n) * us_per_token * 1e-6;
  }

  Tokens common(const Held& held, const BlockKeys& keys, Blocks limit) const {
    const Tokens size = profile_.block_size;
    return tokens_in(
        std::min({held.keys.common_prefix(keys), limit, whole_blocks(held.length, size)}), size);
  }

  void save(const Held& held, Admission& admission) {
    const auto overflows = [&](Tokens size) {
      return size - profile_.cpu_capacity > profile_.disk_capacity;
    };
    if (held.length.n == 0 || overflows(held.length) || !saved_uses_.insert(held.use).second)
      return;
    admission.stall_seconds += seconds(held.length, profile_.cpu_write_us_per_token);
    saved_.push_front(held);
    saved_size_ += held.length;
    while (overflows(saved_size_)) forget(std::prev(saved_.end()));
  }

  void forget(const std::deque<Held>::iterator& held) {
    saved_size_ -= held->length;
    saved_uses_.erase(held->use);
    saved_.erase(held);
  }

  // Takes a saved conversation, if it serves the prompt better than `old` and wastes less.
  void load(const Held& old, const BlockKeys& keys, Blocks limit, Admission& admission) {
    double best_kept = share(admission.hits.gpu, old.length);
    auto best = saved_.end();
    Tokens newer;
    for (auto held = saved_.begin(); held != saved_.end(); ++held) {
      newer += held->length;
      const Tokens hit = common(*held, keys, limit);
      const double kept = share(hit, held->length);
      if (kept < kLeastKeptOfSaved || kept <= best_kept || hit <= admission.hits.all()) continue;
      best = held;
      best_kept = kept;
      const bool on_disk = profile_.disk_capacity.n > 0 && newer > profile_.cpu_capacity;
      admission.hits = on_disk ? TierHits{.disk = hit} : TierHits{.cpu = hit};
    }
    if (best == saved_.end()) return;
    admission.stall_seconds +=
        seconds(best->length,
                admission.hits.disk.n > 0 ? profile_.disk_us_per_token : profile_.cpu_us_per_token);
    forget(best);
  }

  EngineProfile profile_;
  std::vector<Slot> slots_;
  std::uint64_t uses_ = 0;
  std::deque<Held> saved_;  // Newest first. Those past cpu_capacity are on disk.
  std::unordered_set<std::uint64_t> saved_uses_;
  Tokens saved_size_;
};

}  // namespace

std::unique_ptr<KvMemory> make_slot_memory(const EngineProfile& profile) {
  return std::make_unique<SlotMemory>(profile);
}

}  // namespace reprise
