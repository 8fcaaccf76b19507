#include "replay/engine/cache/routing.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

using WorkerList = std::vector<std::size_t>;

WorkerList route_in_turn(const LookupLog&, const CacheHistory& whole, std::size_t workers) {
  WorkerList chosen(whole.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = i % workers;
  return chosen;
}

// Sessions are dealt in turn, and each stays where it began, with its subagents.
WorkerList route_by_session(const LookupLog& log, const CacheHistory&, std::size_t workers) {
  std::unordered_map<std::uint64_t, std::size_t> homes;
  WorkerList chosen;
  for (const Lookup& lookup : log.lookups()) {
    chosen.push_back(homes.try_emplace(lookup.session, homes.size() % workers).first->second);
  }
  return chosen;
}

// To where its longest known prefix last went, if that is half the prompt or more. Otherwise to
// the worker that has been sent the fewest blocks, so that a common system prompt draws no crowd.
WorkerList route_by_prefix(const LookupLog&, const CacheHistory& whole, std::size_t workers) {
  std::vector<Blocks> sent(workers);
  WorkerList chosen;
  for (const Visit& visit : whole) {
    const bool follows = !visit.reuses.empty() && 2 * visit.known().n >= visit.blocks.n;
    const std::size_t worker =
        follows
            ? chosen[visit.reuses.back().previous]
            : static_cast<std::size_t>(std::min_element(sent.begin(), sent.end()) - sent.begin());
    sent[worker] += visit.blocks;
    chosen.push_back(worker);
  }
  return chosen;
}

}  // namespace

CacheRouter find_cache_router(std::string_view name) {
  for (const CacheRouter router : {CacheRouter{"round-robin", route_in_turn},
                                   {"sticky", route_by_session},
                                   {"prefix", route_by_prefix}}) {
    if (router.name == lower_case(name)) return router;
  }
  throw InputError{"\"" + printable(name) + "\" is not a routing",
                   "Choose from round-robin, sticky and prefix."};
}

}  // namespace reprise
