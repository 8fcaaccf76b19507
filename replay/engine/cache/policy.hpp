// Eviction policies. Each is a file that defines a CachePolicy, which policy.cpp lists by name.
#pragma once

#include <string_view>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/cache/history.hpp"

namespace reprise {

struct CacheLimits {
  Blocks capacity;
  Duration time_to_live{};
};

// The leading blocks that each visit finds cached. A block never outlasts one before it.
using CachePolicy = std::vector<Blocks>(const CacheHistory& history, const CacheLimits& limits);

CachePolicy lru_hits, fifo_hits, ttl_hits, optimal_hits;

struct NamedPolicy {
  std::string_view name;
  CachePolicy* hits;
};

// Throws InputError.
NamedPolicy find_cache_policy(std::string_view name);

}  // namespace reprise
