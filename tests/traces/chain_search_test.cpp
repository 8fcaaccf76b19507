// The planner's indexes give what a look at every candidate gives.
#include <gmock/gmock.h>

#include <algorithm>
#include <tuple>

#include "base/random.hpp"
#include "tests/traces/builders.hpp"
#include "traces/planner/fork_set.hpp"
#include "traces/planner/tip_index.hpp"

namespace reprise::trace_testing {
namespace {

// In time order, over few enough ids that many share a prefix.
std::vector<Request> crowded_requests(std::uint64_t seed, double step) {
  std::uint64_t draws = 0;
  const auto draw = [&](std::uint64_t bound) {
    return static_cast<std::int64_t>(mix(seed, ++draws) % bound);
  };
  std::vector<Request> all;
  for (double t = 0; all.size() < 100; t += step * static_cast<double>(draw(2))) {
    BlockIds ids;
    for (std::int64_t left = draw(6); left >= 0; --left)
      ids.append({2 * ids.size().n + draw(2), 1});
    all.push_back(
        lasting(call(t, ids, draw(5) == 0 ? "b" : "a"), step * static_cast<double>(draw(9))));
  }
  return all;
}

TEST(TipIndex, FindsTheChainToExtendOrForkFrom) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const std::vector<Request> requests = crowded_requests(seed, 1);
    TipIndex index;
    std::vector<Placed> tips;
    for (const Request& request : requests) {
      std::tuple<bool, Blocks, Blocks> best;
      std::optional<std::size_t> found;
      for (std::size_t i = 0; i < tips.size(); ++i) {
        const Blocks shared = common_prefix(tips[i].ids(), request.ids);
        const bool extends = shared == tips[i].ids().size() && tips[i].end() <= request.t &&
                             tips[i].request->model == request.model;
        const std::tuple rank{extends, shared, tips[i].ids().size()};
        if (shared.n == 0 || rank <= best) continue;
        best = rank;
        found = i;
      }
      const Placed next{&request, 0, request.t};
      const TipIndex::Match match = index.add(next, tips.size());
      const bool extends = std::get<0>(best);
      ASSERT_EQ(match.chain, extends ? found : tips.size()) << seed;
      ASSERT_EQ(match.fork, extends ? std::nullopt : found) << seed;
      tips.resize(std::max(tips.size(), match.chain + 1));
      tips[match.chain] = next;
    }
  }
}

TEST(ForkSet, GivesTheDeepestThenEarliestForkThatIsNotStale) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const std::vector<Request> requests = crowded_requests(seed, 900);
    ForkSet forks;
    for (std::size_t i = 1; i < requests.size(); ++i)
      forks.insert({{&requests[i], i, requests[i].t}, i});
    std::vector<bool> taken(requests.size());
    for (std::optional<std::size_t> at = 0; at;) {
      taken[*at] = true;
      const Placed tip{&requests[*at], *at, requests[*at].t};
      std::optional<std::size_t> best;
      Blocks deepest{-1};
      for (std::size_t i = 0; i < requests.size(); ++i) {
        const Blocks shared = common_prefix(tip.ids(), requests[i].ids);
        const double pause = requests[i].t - tip.end();
        if (taken[i] || pause < 0 || shared <= deepest) continue;
        if (pause > 3600 && 2 * shared.n < tip.ids().size().n) continue;
        best = i;
        deepest = shared;
      }
      at = forks.take_continuation(tip);
      ASSERT_EQ(at, best) << seed;
    }
  }
}

}  // namespace
}  // namespace reprise::trace_testing
