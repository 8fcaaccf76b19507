// A request inside the simulated engine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/block_keys.hpp"
#include "replay/engine/paged_cache.hpp"

namespace reprise {

// What tiers and transfers cost a request, without the queues for them.
struct Overheads {
  Tokens from_cpu;  // It waited for these, while the batch went on.
  Tokens from_disk;
  double stall_seconds = 0;  // The whole worker waited.
  double transfer_seconds = 0;

  Tokens loaded() const { return from_cpu + from_disk; }
};

// Where a request went, and when, up to its first token.
struct Journey {
  std::size_t worker = 0;
  std::optional<std::size_t> prefill_worker;  // Numbered after the other workers.
  Time arrived;
  Time routed;         // The front end is done.
  Duration loading{};  // From the CPU or disk tier, before it could start.
  Time started;        // Of the first step that prefilled it.
  Time prefilled;      // The end of the last.
  Overheads overheads;

  // Leading tokens, when it was routed. Only under Engine::audit().
  Tokens seen_here;       // Sent to the same worker before, evicted or not.
  Tokens held_elsewhere;  // The most that another worker held.
};

// What one step gave one request.
struct Emission {
  std::uint64_t request = 0;
  Time at;
  Tokens tokens;
  Tokens cached;  // Of the prompt, in any tier, when the request first ran.
  bool first = false;
  bool last = false;
  const Journey* journey = nullptr;  // Lasts until the engine's next advance() or abort().
  std::size_t group = 0;  // Of workers that step together. It is below the number of workers.
};

// A page of windowed or recurrent layers, for the block of tokens that ends at `end`.
struct HeldPage {
  Blocks end;
  PagedCache::Lease lease;
};

struct HeldPages {
  std::vector<HeldPage> window;  // Those that others can find. Both lists are in order.
  std::vector<HeldPage> states;
  PagedCache::Lease unnamed;  // The window's other pages, and a state for each draft position.
  Blocks behind_window;
  Blocks tip;  // The last state that it cached.
};

struct Sequence {
  enum class Transfer : std::uint8_t { none, gives, takes };

  // Each step reads these.
  std::uint64_t id = 0;
  Tokens prompt;
  Tokens length;    // The prompt and the output so far.
  Tokens limit;     // Its length when done.
  Tokens computed;  // Tokens that have KV. A decoding sequence lacks only its last.
  Tokens room;      // Up to this length, a step need not call KvMemory::grow().
  Tokens gain;      // Output at the end of this step.
  Time loaded;      // When its blocks from another tier or worker are in place.
  std::optional<Tokens> cached;
  bool decoding = false;
  bool started = false;  // Its prefill has, here or on a prefill worker.
  Transfer transfer = Transfer::none;
  Journey* journey = nullptr;

  BlockKeys keys;

  // These belong to the KvMemory.
  PagedCache::Lease lease;
  Blocks resumed;       // The hit.
  Blocks junction;      // A longer prefix that was cached without a checkpoint; otherwise 0.
  Tokens planned_from;  // Where its last step began.
  HeldPages pages;
  std::size_t slot = 0;
};

}  // namespace reprise
