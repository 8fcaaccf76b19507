// A worker's KV memory with its tiers, as its scheduler sees it.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "replay/engine/engine_profile.hpp"
#include "replay/engine/sequence.hpp"

namespace reprise {

// A prompt's cached leading tokens. Each tier counts only what the faster ones lack.
struct TierHits {
  Tokens gpu;
  Tokens cpu;
  Tokens disk;

  Tokens all() const { return gpu + cpu + disk; }
};

struct Admission {
  TierHits hits;
  double load_seconds = 0;   // The request waits, and the batch goes on.
  double stall_seconds = 0;  // The whole worker waits.
};

class KvMemory {
 public:
  virtual ~KvMemory() = default;

  // It does not count as a use.
  virtual TierHits find(const BlockKeys& keys, Blocks limit) const = 0;

  // Takes the sequence's hits, if its present length would fit and it can start in a step that has
  // `budget` for it. Otherwise nothing changes.
  virtual std::optional<Admission> admit(Sequence& sequence, Tokens budget) = 0;

  // False if there is no room for a step that takes the sequence to `length`.
  virtual bool grow(Sequence& sequence, Tokens length) = 0;

  // Where the sequence's next chunk of prefill ends, in a step that has `budget` for it.
  virtual Tokens chunk_end(const Sequence& sequence, Tokens budget) const {
    return std::min(sequence.length, sequence.computed + budget);
  }

  // A step computes the prompt up to `sequence.computed`. Returns the seconds for which the worker
  // stalls.
  virtual double prefilled(Sequence& /*sequence*/) { return 0; }

  // A step with a prefill has all its requests.
  virtual void close_step() {}

  // What the sequence has computed stays cached.
  virtual void release(Sequence& sequence) = 0;

  // The share that running requests hold.
  virtual double usage() const = 0;
};

// Blocks shared by prefix, as in vLLM. `profile` must outlive it.
std::unique_ptr<KvMemory> make_paged_memory(const EngineProfile& profile);

// One conversation to a slot, as in llama.cpp.
std::unique_ptr<KvMemory> make_slot_memory(const EngineProfile& profile);

}  // namespace reprise
