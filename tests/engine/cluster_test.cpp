#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.hpp"
#include "base/random.hpp"
#include "tests/engine/bench.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

EngineProfile two_workers(const char* routing) {
  EngineProfile profile = round_profile();
  profile.workers = 2;
  profile.routing = routing;
  return profile;
}

TEST(FrontEnd, ItsTimeGrowsWithTheWholePromptAndItQueues) {
  EngineProfile profile = round_profile();
  profile.request_ms = 5;
  profile.request_us_per_token = 100;
  const auto headers_ms = [&](std::int64_t threads) {
    profile.frontend_threads = threads;
    Engine engine{profile, 1};
    std::vector<std::int64_t> times;
    for (std::uint64_t id = 0; id < 3; ++id) {
      times.push_back(engine.submit({}, {id, {}, {200}, {1}}).value().time_since_epoch() / 1ms);
    }
    return times;
  };
  EXPECT_THAT(headers_ms(0), ElementsAre(25, 25, 25));
  EXPECT_THAT(headers_ms(1), ElementsAre(25, 50, 75));
  EXPECT_THAT(headers_ms(2), ElementsAre(25, 25, 50));
}

TEST(Cluster, WorkersComputeAtOnceAndShareNoCache) {
  Bench bench{two_workers("round-robin")};
  bench.send(1, 7, 105, 1);
  bench.send(2, 7, 105, 1);
  bench.run_until(1s);
  EXPECT_THAT(bench.seen[1].at_ms, ElementsAre(115));
  EXPECT_THAT(bench.seen[2].at_ms, ElementsAre(115));
  EXPECT_EQ(bench.seen[2].journey.worker, 1U);
  EXPECT_EQ(bench.engine.counters().gpu_hits, Tokens{0});
}

TEST(Cluster, OnlyRoundRobinAndLeastLoadedLoseAConversationsCache) {
  for (const auto& [routing, cached] : {std::pair{"round-robin", 0},
                                        {"least-loaded", 0},
                                        {"sticky", 100},
                                        {"prefix", 100},
                                        {"kv", 100}}) {
    Bench bench{two_workers(routing)};
    bench.ask({{7, 100}}, 1);
    EXPECT_EQ(bench.ask({{7, 150}}, 1).cached.n, cached) << routing;
  }
}

TEST(Cluster, ABurstIsDealtInOrderOfArrivalAndNotOfLength) {
  EngineProfile profile = two_workers("least-loaded");
  profile.request_us_per_token = 100;
  Bench bench{profile};
  bench.send(1, 7, 300, 1);
  bench.send(2, 8, 200, 1);
  bench.engine.abort(2);  // While in the front end, which frees its worker.
  bench.send(3, 9, 100, 1);
  bench.run_until(1s);
  EXPECT_EQ(bench.seen[1].journey.worker, 0U);
  EXPECT_EQ(bench.seen[3].journey.worker, 1U);
}

TEST(Cluster, LeastLoadedAvoidsTheBusyWorker) {
  Bench bench{two_workers("least-loaded")};
  bench.send(1, 7, 10, 900);
  for (std::uint64_t id = 2; id < 5; ++id) {
    bench.send(id, 8, 10, 1);
    bench.run_until(id * 1s);
    EXPECT_EQ(bench.seen[id].journey.worker, 1U);
  }
}

TEST(Cluster, KvRoutingGivesUpAHitThatIsSmallerThanTheLoad) {
  for (const auto& [busy_tokens, cached] : {std::pair{40, 100}, {400, 0}}) {
    Bench bench{two_workers("kv")};
    bench.send(1, {{7, 100}, {8, 100}}, 1);
    bench.run_until(1s);
    // It follows its prefix, and then weighs on that worker.
    bench.send(2, {{7, 10}, {9, busy_tokens}}, 300);
    bench.run_until(2s);
    ASSERT_EQ(bench.seen[2].journey.worker, bench.seen[1].journey.worker);
    EXPECT_EQ(bench.ask({{7, 100}, {5, 50}}).cached.n, cached);
  }
}

TEST(Cluster, KvRoutingCountsAPrefixInFlightOnceAndOnlyWhileItIs) {
  Bench bench{two_workers("kv")};
  bench.send(1, {{7, 200}}, 100);
  bench.run_until(300ms);
  bench.send(2, {{8, 250}}, 300);
  bench.send(3, {{7, 200}, {1, 10}}, 100);
  bench.run_until(600ms);
  bench.send(4, {{9, 10}}, 1);  // 210 tokens are in flight on one worker, and 250 on the other.
  bench.run_until(2s);
  bench.send(5, {{6, 100}}, 100);
  bench.send(6, {{5, 10}}, 1);  // The 210 have ended, so it is 200 against 250.
  bench.run_until(3s);
  const auto worker = [&](std::uint64_t id) { return bench.seen[id].journey.worker; };
  EXPECT_NE(worker(2), worker(1));
  for (const std::uint64_t id : {3, 4, 5, 6}) EXPECT_EQ(worker(id), worker(1)) << id;
}

TEST(Cluster, KvRoutingKnowsWhatWasEvicted) {
  Bench bench{two_workers("kv")};
  const std::size_t home = bench.ask({{7, 10}, {8, 300}}).journey.worker;
  bench.ask({{7, 10}, {9, 980}});
  bench.send(1, {{7, 10}, {6, 40}}, 300);
  bench.run_until(21s);
  EXPECT_NE(bench.ask({{7, 10}, {8, 310}}).journey.worker, home);
}

TEST(Cluster, KvRoutingFindsTheLongestPrefixAmongManyWorkers) {
  EngineProfile profile = two_workers("kv");
  profile.workers = 150;
  Bench bench{profile};
  // While the earlier ones run, each goes to a worker of its own.
  for (std::uint64_t id = 0; id < 150; ++id) bench.send(id, {{7, 20}, {100 + id, 200}}, 1);
  bench.run_until(1s);
  for (std::uint64_t id = 0; id < 150; ++id) {
    const Bench::Seen& fork = bench.ask({{7, 20}, {100 + id, 100}, {9, 50}});
    EXPECT_EQ(fork.journey.worker, bench.seen[id].journey.worker);
    EXPECT_EQ(fork.cached, Tokens{120});
    EXPECT_EQ(bench.ask({{7, 20}, {100 + id, 300}}).cached, Tokens{220});
  }
}

TEST(Cluster, AffinityHoldsUntilAConversationIsIdleTooLong) {
  for (const auto& [seconds, cached] : {std::pair{11, 100}, {9, 0}}) {
    EngineProfile profile = two_workers("round-robin");
    profile.session_affinity_s = seconds;
    Bench bench{profile};
    bench.ask({{7, 100}}, 1);
    EXPECT_EQ(bench.ask({{7, 150}}, 1).cached.n, cached);
  }
}

TEST(Cluster, DataParallelWorkersWaitForTheSlowest) {
  EngineProfile profile = two_workers("round-robin");
  profile.data_parallel_size = 2;
  Bench bench{profile};
  bench.send(1, 7, 10, 4);
  bench.run_until(25ms);
  bench.send(2, 8, 100, 1);
  bench.run_until(1s);
  EXPECT_THAT(bench.seen[1].at_ms, ElementsAre(20, 30, 140, 150));
  EXPECT_THAT(bench.seen[2].at_ms, ElementsAre(140));
  profile.workers = 3;
  EXPECT_THROW(check_engine_profile(profile), InputError);
}

EngineProfile one_of_each() {
  EngineProfile profile = round_profile();
  profile.prefill_workers = 1;
  profile.transfer_ms = 5;
  profile.transfer_us_per_token = 100;
  return profile;
}

TEST(Cluster, APrefillWorkerSparesTheDecodersAtTheCostOfATransfer) {
  Bench bench{one_of_each()};
  bench.send(1, 7, 100, 4);
  bench.run_until(120ms);
  bench.send(2, 8, 300, 1);
  bench.run_until(1s);
  // Prefill, transfer, and a step for the last token.
  EXPECT_THAT(bench.seen[1].at_ms, ElementsAre(110 + 15 + 11, 146, 156, 166));
  EXPECT_EQ(bench.seen[1].journey.prefill_worker, 1U);
  EXPECT_EQ(bench.engine.counters().prompt, Tokens{400});
  EXPECT_EQ(bench.engine.counters().generated, Tokens{5});
  // The decode worker has the old blocks too, so only the new ones move.
  bench.send(3, 7, 150, 1);
  bench.run_until(2s);
  EXPECT_EQ(bench.seen[3].cached, Tokens{100});
  EXPECT_THAT(bench.seen[3].at_ms, ElementsAre(1000 + 60 + 10 + 11));
}

TEST(Cluster, RepliesCountTheHitsOfThePrefillWorkerOrOfTheDecodeWorker) {
  for (const auto& [decode_reports, cached] : {std::pair{0, 100}, {1, 0}}) {
    EngineProfile profile = one_of_each();
    profile.workers = 2;
    profile.decode_reports_hits = decode_reports;
    Bench bench{profile};
    bench.ask({{7, 100}});
    EXPECT_EQ(bench.ask({{7, 150}}).cached.n, cached);
    EXPECT_EQ(bench.engine.counters().gpu_hits, Tokens{100});
  }
}

TEST(Cluster, AStepThatPrefillsHasAFixedCostWhichADecodeWorkerIsSpared) {
  EngineProfile profile = one_of_each();
  profile.prefill_ms = 50;
  Bench bench{profile};
  bench.send(1, 7, 100, 2);
  bench.send(2, 8, 100, 1);
  bench.run_until(1s);
  EXPECT_THAT(bench.seen[1].at_ms, ElementsAre(10 + 50 + 200 + 15 + 11, 297));
}

TEST(Cluster, OnlyAStepThatBothPrefillsAndDecodesHasTheMixedCost) {
  EngineProfile profile = round_profile();
  profile.mixed_ms = 50;
  Bench bench{profile};
  bench.send(1, 7, 100, 3);
  bench.run_until(100ms);
  bench.send(2, 8, 20, 1);
  bench.run_until(1s);
  EXPECT_THAT(bench.seen[1].at_ms, ElementsAre(110, 110 + 10 + 50 + 20, 200));
}

TEST(Cluster, AFullDecodeWorkerHoldsUpThePrefillWorker) {
  Bench bench{one_of_each()};
  bench.send(1, 7, 600, 300);
  bench.send(2, 8, 600, 1);
  bench.send(3, 9, 600, 1);
  bench.run_until(3s);
  EXPECT_EQ(bench.engine.load(0).waiting, 1U);
  EXPECT_EQ(bench.engine.load(1).waiting, 1U);
  EXPECT_FALSE(bench.engine.reset_prefix_cache());
  bench.run_until(1min);
  EXPECT_TRUE(bench.seen[3].done);
}

TEST(Cluster, AnAuditSaysWhereAMissCouldHaveHit) {
  Bench bench{two_workers("round-robin")};
  bench.engine.audit();
  bench.ask({{7, 100}});
  const Journey moved = bench.ask({{7, 150}}).journey;
  EXPECT_EQ(moved.held_elsewhere, Tokens{100});
  EXPECT_EQ(moved.seen_here, Tokens{0});
  bench.ask({{8, 995}});
  bench.ask({{9, 10}});
  const Bench::Seen evicted = bench.ask({{7, 200}});
  EXPECT_EQ(evicted.cached, Tokens{0});
  EXPECT_EQ(evicted.journey.seen_here, Tokens{100});
}

TEST(Cluster, EveryRequestEndsAndFreesItsMemoryInAnyMixOfFeatures) {
  Random random{3};
  const auto up_to = [&](std::uint64_t n) {
    return static_cast<std::int64_t>(random.below(n)) + 1;
  };
  const auto maybe = [&](std::int64_t value) { return random.chance(0.5) ? value : 0; };
  const char* const routings[] = {"round-robin", "sticky", "prefix", "least-loaded", "kv"};
  for (int mix = 0; mix < 100; ++mix) {
    EngineProfile profile = two_workers(routings[mix % 5]);
    profile.max_num_batched_tokens = {64};
    profile.long_prefill_token_threshold = {maybe(25)};
    profile.frontend_threads = maybe(1);
    profile.async_scheduling = maybe(1);
    profile.session_affinity_s = static_cast<double>(maybe(1));
    profile.data_parallel_size = 1 + maybe(1);
    profile.prefill_workers = maybe(up_to(3));
    profile.cpu_capacity = {maybe(1500)};
    profile.disk_capacity = {maybe(3000)};
    profile.draft_length = maybe(4);
    profile.acceptance_length = 1 + 0.6 * static_cast<double>(profile.draft_length);
    profile.kv_slots = maybe(maybe(2));
    profile.kv_capacity = {profile.kv_slots > 0 ? 2000 : 1100};
    profile.sliding_window = {maybe(45)};
    profile.window_share = 0.25 * static_cast<double>(up_to(4));
    profile.state_size = {maybe(25)};
    profile.prefix_cache_retention_interval = {maybe(50)};
    Bench bench{profile};
    std::map<std::uint64_t, std::int64_t> wanted;
    for (std::uint64_t id = 0; id < 100; ++id) {
      ASSERT_TRUE(bench.send(id, {{1, 30}, {random.below(8), up_to(570)}}, wanted[id] = up_to(300),
                             random.below(8)));
      bench.run_until(id * 150ms);
      if (id % 4 != 3) continue;
      const std::uint64_t aborted = id - random.below(std::min<std::uint64_t>(id, 12));
      bench.engine.abort(aborted);
      wanted.erase(aborted);
    }
    bench.run_until(1h);
    for (const auto& [id, output] : wanted) ASSERT_EQ(bench.seen[id].output.n, output) << mix;
    for (std::int64_t i = 0; i < profile.all_workers(); ++i) {
      EXPECT_EQ(bench.engine.load(i).kv_usage, 0) << mix;
    }
    EXPECT_TRUE(bench.engine.reset_prefix_cache()) << mix;
  }
}

}  // namespace
}  // namespace reprise
