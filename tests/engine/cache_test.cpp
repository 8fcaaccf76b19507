#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>

#include "base/error.hpp"
#include "base/random.hpp"
#include "replay/engine/cache/study.hpp"
#include "replay/engine/paged_cache.hpp"
#include "tests/support/files.hpp"
#include "traces/corpus.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using Labels = std::vector<std::uint64_t>;

PlannedPrompt prompt_of(const Labels& labels) {
  BlockKeys keys;
  for (const std::uint64_t label : labels) keys.append(label, Blocks{1});
  return {keys, Tokens{keys.size().n}};
}

// Prompts that grow, fork, shrink and repeat, with long runs of one label.
std::vector<Labels> random_prompts(std::uint64_t seed) {
  Random random{seed};
  std::vector<Labels> prompts{{}};
  while (prompts.size() < 40) {
    Labels next = prompts[random.below(prompts.size())];
    if (random.chance(0.5)) next.resize(random.below(next.size() + 1));
    for (auto runs = random.below(3); runs > 0; --runs) {
      next.insert(next.end(), 1 + random.below(4), random.below(3));
    }
    prompts.push_back(next);
  }
  return prompts;
}

// One block a token and one prompt a second.
LookupLog log_of(const std::vector<Labels>& prompts, std::size_t sessions = 1) {
  LookupLog log{Tokens{1}};
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    log.add({.at = Time{i * 1s}, .session = i % sessions}, prompt_of(prompts[i]));
  }
  return log;
}

// A cache of single blocks that searches them all for each eviction.
class PlainCache {
 public:
  explicit PlainCache(const std::vector<Labels>& prompts) {
    std::map<std::pair<int, std::uint64_t>, int> ids;
    for (const Labels& labels : prompts) {
      std::vector<int>& path = paths_.emplace_back();
      for (const std::uint64_t label : labels) {
        const std::pair edge{path.empty() ? -1 : path.back(), label};
        path.push_back(ids.try_emplace(edge, ids.size()).first->second);
      }
    }
  }

  std::vector<Blocks> hits(std::string_view policy, std::size_t capacity, int ttl) {
    held_.clear();
    std::vector<Blocks> hits;
    for (int now = 0; now < std::ssize(paths_); ++now) {
      if (policy == "ttl") std::erase_if(held_, [&](auto& e) { return now - e.second.used > ttl; });
      const std::vector<int>& path = paths_[now];
      const auto miss =
          std::find_if(path.begin(), path.end(), [&](int b) { return !held_.count(b); });
      hits.push_back({miss - path.begin()});
      use(now);
      while (held_.size() > capacity) evict(policy);
    }
    return hits;
  }

 private:
  struct Block {
    int parent, added, used, next, children;
  };

  void use(int now) {
    const std::vector<int>& path = paths_[now];
    for (std::size_t depth = 0; depth < path.size(); ++depth) {
      const int parent = depth == 0 ? -1 : path[depth - 1];
      const auto entry = held_.try_emplace(path[depth], Block{parent, now, 0, 0, 0}).first;
      int next = now + 1;
      while (next < std::ssize(paths_) &&
             (paths_[next].size() <= depth || paths_[next][depth] != path[depth])) {
        ++next;
      }
      entry->second.used = now;
      entry->second.next = next;
    }
    for (auto& entry : held_) entry.second.children = 0;
    for (auto& entry : held_) {
      if (entry.second.parent >= 0) ++held_.at(entry.second.parent).children;
    }
  }

  void evict(std::string_view policy) {
    const auto worth = [&](const Block& b) {
      return std::pair{b.children, policy == "fifo"      ? b.added
                                   : policy == "optimal" ? -b.next
                                                         : b.used};
    };
    const auto victim = std::min_element(held_.begin(), held_.end(), [&](auto& a, auto& b) {
      return worth(a.second) < worth(b.second);
    });
    if (victim->second.parent >= 0) --held_.at(victim->second.parent).children;
    held_.erase(victim);
  }

  std::vector<std::vector<int>> paths_;
  std::map<int, Block> held_;
};

TEST(CachePolicies, EachEqualsAPlainCacheOnRandomPrompts) {
  for (std::uint64_t seed = 0; seed < 25; ++seed) {
    const std::vector<Labels> prompts = random_prompts(seed);
    const CacheHistory history =
        trace_histories(log_of(prompts), std::vector<std::size_t>(prompts.size())).front();
    PlainCache plain{prompts};
    for (const std::size_t capacity : {seed % 5, 5 + seed, 30 + 2 * seed}) {
      const CacheLimits limits{{static_cast<std::int64_t>(capacity)}, 6s};
      for (const char* policy : {"lru", "fifo", "ttl", "optimal"}) {
        ASSERT_EQ(find_cache_policy(policy).hits(history, limits), plain.hits(policy, capacity, 6))
            << policy << ", seed " << seed << ", capacity " << capacity;
      }
    }
  }
}

TEST(PagedCache, EqualsAPlainLruCacheOnRandomPrompts) {
  for (std::int64_t seed = 0; seed < 40; ++seed) {
    const std::vector<Labels> prompts = random_prompts(seed);
    PagedCache cache{Blocks{seed}};
    std::vector<Blocks> hits;
    for (const Labels& labels : prompts) {
      const BlockKeys keys = prompt_of(labels).keys;
      hits.push_back(cache.match(keys, keys.size()));
      cache.store(keys, keys.size());
    }
    ASSERT_EQ(hits, PlainCache{prompts}.hits("lru", seed, 0)) << seed;
  }
}

TEST(CacheStudy, EachMissHasOneCause) {
  const LookupLog log = log_of({{1, 2, 3}, {1, 2, 3, 4}, {1, 9, 9, 9, 9}});
  CacheStudy study{log};
  const CacheTally small = study.tally({.capacity = {2}});
  EXPECT_EQ(small.gpu_hits, Tokens{2 + 1});
  EXPECT_EQ(small.eviction, Tokens{1});
  EXPECT_EQ(small.rewritten, Tokens{3});
  EXPECT_EQ(small.first_use, Tokens{3 + 1 + 1});
  study.route(find_router("round-robin"), {.workers = 2});
  EXPECT_EQ(study.tally({.capacity = {99}}).routing, Tokens{3});
  EXPECT_EQ(study.capacity_for(0.9), std::nullopt);
}

TEST(CacheStudy, TheSecondTierServesWhatTheFirstEvicted) {
  const LookupLog log = log_of({{1, 1, 1}, {2, 2, 2}, {1, 1, 1, 1}});
  const CacheTally tally = CacheStudy{log}.tally({.capacity = {4}, .cpu_capacity = {10}});
  EXPECT_EQ(tally.gpu_hits, Tokens{1});
  EXPECT_EQ(tally.cpu_hits, Tokens{2});
  EXPECT_EQ(tally.offloaded, Tokens{7});
}

TEST(CacheStudy, StickyAndPrefixRoutingKeepASessionWithItsCache) {
  const LookupLog log = log_of({{1}, {2}, {3}, {1, 1}, {2, 2}, {3, 3}}, 3);
  CacheStudy study{log};
  for (const auto& [routing, lost] : {std::pair{"round-robin", 3}, {"sticky", 0}, {"prefix", 0}}) {
    study.route(find_router(routing), {.workers = 2});
    EXPECT_EQ(study.tally({.capacity = {99}}).routing.n, lost) << routing;
    EXPECT_LT(study.busiest_worker_share(), 0.7) << routing;
  }
}

TEST(CacheStudy, RoutersWeighTheRequestsInFlight) {
  LookupLog log = log_of({{1, 1, 1}, {2}, {1, 1, 1, 1}});
  std::vector<Lookup> timed = log.lookups();
  timed[0].ended = Time::max();
  log.rearrange(timed);
  EXPECT_THAT(route_lookups(log, find_router("least-loaded"), {.workers = 2}),
              testing::ElementsAre(0, 1, 1));
  const std::vector<std::size_t> kv = route_lookups(log, find_router("kv"), {.workers = 2});
  EXPECT_NE(kv[1], kv[0]);
  EXPECT_EQ(kv[2], kv[0]);
}

TEST(CacheStudy, TheNeededCapacityIsTheLeastThatReachesTheShare) {
  const LookupLog log = log_of(random_prompts(1));
  const CacheStudy study{log};
  const Tokens needed = study.capacity_for(0.9).value();
  const double wanted = 0.9 * study.tally({}).ideal_hit_rate();
  EXPECT_GE(study.tally({.capacity = needed}).hit_rate(), wanted);
  EXPECT_LT(study.tally({.capacity = needed - Tokens{1}}).hit_rate(), wanted);
  EXPECT_EQ(study.capacity_for(1), study.sufficient_capacity());
}

TEST(CacheStudy, ObservedHitsRevealTheCapacityOnlyIfItEvicts) {
  const std::vector<Labels> prompts = random_prompts(2);
  const LookupLog log = log_of(prompts);
  const auto estimate = [&](std::size_t capacity) {
    std::vector<std::optional<Tokens>> observed;
    for (const Blocks hit : PlainCache{prompts}.hits("lru", capacity, 0)) {
      observed.emplace_back(Tokens{hit.n});
    }
    return CacheStudy{log}.estimate_capacity(observed);
  };
  EXPECT_NEAR(estimate(20).low.n, 20, 1);
  EXPECT_NEAR(estimate(20).high.value().n, 20, 1);
  EXPECT_EQ(estimate(9999).high, std::nullopt);
}

Plan plan_of(Tokens block_size, const std::vector<std::pair<std::int64_t, BlockIds>>& turns) {
  Trace trace{.id = "t", .block_size = block_size};
  for (const auto& [in, ids] : turns) {
    const auto t = static_cast<double>(trace.entries.size());
    trace.entries.emplace_back(Request{.t = t, .model = "m", .in = {in}, .out = {1}, .ids = ids});
  }
  return make_plan(trace);
}

Blocks shared_blocks(const PlannedPrompt& a, const PlannedPrompt& b) {
  PagedCache cache{Blocks{9999}};
  cache.store(a.keys, a.keys.size());
  return cache.match(b.keys, b.keys.size());
}

TEST(PlannedPrompt, TheEnginesBlocksMayBeLargerOrSmallerThanTheTraces) {
  const Plan plan = plan_of({64}, {{260, {1, 2, 7, 8}}, {330, {1, 2, 7, 9, 10}}});
  for (const auto& [size, shared] : {std::pair{16, 12}, {64, 3}, {100, 1}, {96, 2}, {256, 0}}) {
    EXPECT_EQ(shared_blocks(recorded_prompt(plan, {0, 0}, 0, {size}),
                            recorded_prompt(plan, {0, 1}, 0, {size})),
              Blocks{shared})
        << size;
  }
}

TEST(PlannedPrompt, AMarkerSeparatesPlaysButNotTurns) {
  const Plan plan = plan_of({64}, {{200, {1, 2, 3}}, {330, {1, 2, 3, 4, 5}}});
  const PlannedPrompt first = replayed_prompt(plan, {0, 0}, 1, {});
  EXPECT_EQ(shared_blocks(first, replayed_prompt(plan, {0, 1}, 1, {})), Blocks{3});
  EXPECT_EQ(shared_blocks(first, replayed_prompt(plan, {0, 1}, 2, {})), Blocks{0});
}

}  // namespace
}  // namespace reprise
