// What one cache sees, reduced in one pass to the reuses of blocks. Every policy works from it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/cache/lookups.hpp"

namespace reprise {

// The blocks at positions [begin, end) of a prompt, which visit `previous` was the last to use.
struct BlockReuse {
  std::size_t previous = 0;
  Blocks begin;
  Blocks end;
  Blocks ahead;  // Of block `begin` in the LRU order: it is cached if the capacity is larger.
};

struct Visit {
  std::size_t lookup = 0;  // Index in the log.
  Time at;
  Blocks blocks;
  bool counted = true;
  std::vector<BlockReuse> reuses;  // From position 0 on, without gaps, and so ever older.

  // What a cache without a limit holds of it.
  Blocks known() const { return reuses.empty() ? Blocks{} : reuses.back().end; }
};

using CacheHistory = std::vector<Visit>;

// One history per worker. `worker_of` has an entry for each lookup.
std::vector<CacheHistory> trace_histories(const LookupLog& log,
                                          std::span<const std::size_t> worker_of);

}  // namespace reprise
