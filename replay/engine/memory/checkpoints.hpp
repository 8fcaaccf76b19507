// vLLM's rules for sliding-window and recurrent layers. They do not keep every token, so a prompt
// can resume only at a checkpoint: where the window before it, and the state at it, are cached.
// A page is one block's tokens in the windowed layers, or one state. Pages live in the same
// PagedCache as the blocks of full attention, each as a prompt of its own. All sizes here count
// those blocks.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "replay/engine/engine_profile.hpp"
#include "replay/engine/sequence.hpp"

namespace reprise {

class Checkpoints {
 public:
  explicit Checkpoints(const EngineProfile& profile);

  bool has_window() const { return window_.n > 0; }
  bool has_state() const { return state_size_.n > 0; }
  bool any() const { return has_window() || has_state(); }

  // Between blocks and the profile's unit of memory, which is a token of all attention layers.
  Blocks blocks_in(Tokens memory) const;
  double memory_of(Blocks blocks) const { return static_cast<double>(blocks.n) * block_memory_; }

  // The last checkpoint within the `matched` leading blocks.
  Blocks resumable(const PagedCache& cache, const BlockKeys& keys, Blocks matched) const;

  // The most that new pages take while a prefill goes from one length to the other.
  Blocks prefill_room(Tokens from, Tokens to) const;
  // What the checkpoint at `position` would add to the blocks in use.
  Blocks room_to_resume(const PagedCache& cache, const BlockKeys& keys, Blocks position) const;
  void resume(PagedCache& cache, Sequence& sequence) const;

  // Lets go of the pages that no step after the `settled` tokens reads.
  void slide(PagedCache& cache, Sequence& sequence, Tokens settled) const;
  // False if there is no room for the pages of a step that ends at `length`.
  bool reserve(PagedCache& cache, Sequence& sequence, Tokens length) const;
  // Caches the pages that the sequence has computed after `from`, if a checkpoint needs them.
  void share(PagedCache& cache, Sequence& sequence, Blocks from);
  // Unlike other pages, a state cannot be used in the step that computes it.
  bool is_being_computed(const BlockKeys& keys, Blocks position) const;
  void close_step() { new_states_.clear(); }
  void drop(PagedCache& cache, Sequence& sequence) const;
  void release(PagedCache& cache, Sequence& sequence);

  // Copies the checkpoints of the sequence's prompt to a tier. Returns how many blocks were new.
  Blocks store(PagedCache& tier, const Sequence& sequence) const;

 private:
  struct Page {
    Blocks end;
    bool state = false;
    BlockKeys keys;
  };
  // The last state that a request cached.
  struct Tip {
    std::uint64_t before = 0;  // The tip that its request resumed from, if any.
    bool extended = false;
  };

  std::vector<Page> pages_at(const BlockKeys& keys, Blocks position) const;
  std::vector<Page> pages_to_keep(const Sequence& sequence, Blocks from, Blocks to) const;
  Blocks behind_window(Tokens length) const;
  void supersede(PagedCache& cache, const Sequence& finished);

  Tokens block_size_;
  double block_memory_;
  Tokens reach_;  // Of the window, before the token that is computed.
  Blocks window_;
  Blocks window_page_size_;
  Blocks most_window_pages_;  // With those of the steps in flight.
  Blocks state_size_;
  Blocks draft_states_size_;
  Blocks interval_;
  std::vector<std::uint64_t> new_states_;
  std::unordered_map<std::uint64_t, Tip> tips_;
};

}  // namespace reprise
