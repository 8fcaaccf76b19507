// Which of several workers each prompt goes to. No router knows what a worker has evicted.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "replay/engine/cache/history.hpp"

namespace reprise {

struct CacheRouter {
  std::string_view name;
  // A worker for each lookup. `whole` is the history of one cache that sees them all.
  std::vector<std::size_t> (*route)(const LookupLog& log, const CacheHistory& whole,
                                    std::size_t workers);
};

// "round-robin", "sticky" or "prefix". Throws InputError.
CacheRouter find_cache_router(std::string_view name);

}  // namespace reprise
