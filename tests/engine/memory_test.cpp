#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/engine/bench.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

EngineProfile two_slots() {
  EngineProfile profile = round_profile();
  profile.kv_slots = 2;
  return profile;
}

TEST(Slots, EachHasItsShareOfTheContextAndOneRequest) {
  Bench bench{two_slots()};
  EXPECT_FALSE(bench.send(1, 7, 500, 1));
  for (std::uint64_t id = 2; id < 5; ++id) bench.send(id, id, 10, 2);
  bench.run_until(1s);
  EXPECT_THAT(bench.seen[3].at_ms, ElementsAre(30, 40));
  EXPECT_THAT(bench.seen[4].at_ms, ElementsAre(60, 70));
}

TEST(Slots, ALowerSlotIsPrefilledFirstThoughItCameLater) {
  EngineProfile profile = two_slots();
  profile.max_num_batched_tokens = {100};
  Bench bench{profile};
  bench.send(3, 9, 10, 1);  // It leaves the first slot free again.
  bench.send(1, 7, 300, 1);
  bench.run_until(150ms);
  bench.send(2, 8, 100, 1);
  bench.run_until(1s);
  EXPECT_THAT(bench.seen[2].at_ms, ElementsAre(330));
  EXPECT_THAT(bench.seen[1].at_ms, ElementsAre(460));
}

TEST(Slots, UnusedOnesAreTakenFromTheFirstSoABurstIsPrefilledInOrder) {
  EngineProfile profile = two_slots();
  profile.max_num_batched_tokens = {100};
  Bench bench{profile};
  bench.send(1, 7, 100, 1);
  bench.send(2, 8, 100, 1);
  bench.run_until(1s);
  EXPECT_THAT(bench.seen[1].at_ms, ElementsAre(110));
  EXPECT_THAT(bench.seen[2].at_ms, ElementsAre(220));
}

TEST(Slots, AShortConversationEvictsTheOldestWhole) {
  Bench bench{two_slots()};
  bench.ask({{7, 100}});
  bench.ask({{8, 100}});
  bench.ask({{9, 10}});
  EXPECT_EQ(bench.ask({{8, 150}}).cached, Tokens{100});
  EXPECT_EQ(bench.ask({{7, 150}}).cached, Tokens{0});
}

TEST(Slots, APromptWithATenthInCommonTakesOverASlotWhileOthersAreEmpty) {
  for (const auto& [rest, kept] : {std::pair{100, 0}, {300, 200}}) {
    Bench bench{two_slots()};
    bench.ask({{1, 20}, {7, 180}});
    bench.ask({{1, 20}, {8, rest}});
    EXPECT_EQ(bench.ask({{1, 20}, {7, 190}}).cached.n, kept) << rest;
  }
}

TEST(Slots, CopiesToAndFromTheTiersStallTheWorker) {
  for (const auto& [host, load_ms] : {std::pair{1000, 20}, {250, 200}}) {
    EngineProfile profile = two_slots();
    profile.cpu_capacity = {host};
    profile.disk_capacity = {1000};
    profile.cpu_write_us_per_token = 500;
    profile.cpu_us_per_token = 100;
    profile.disk_us_per_token = 1000;
    Bench bench{profile};
    bench.ask({{7, 200}});
    // The idle slot is saved as the next request starts, and not again when it is overwritten.
    EXPECT_THAT(bench.ask({{8, 100}}).at_ms, ElementsAre(10'000 + 100 + 110));
    EXPECT_THAT(bench.ask({{9, 10}}).at_ms, ElementsAre(20'000 + 50 + 20));
    const Bench::Seen back = bench.ask({{7, 210}});
    EXPECT_EQ(back.cached, Tokens{200});
    EXPECT_THAT(back.at_ms, ElementsAre(30'000 + load_ms + 5 + 20));
  }
}

TEST(Tiers, OnlyNewTokensAreWrittenAndTheDiskServesWhatTheHostLost) {
  EngineProfile profile = round_profile();
  profile.cpu_capacity = {1200};
  profile.disk_capacity = {9000};
  profile.cpu_write_us_per_token = 100;
  profile.cpu_us_per_token = 200;
  profile.disk_us_per_token = 2000;
  Bench bench{profile};
  EXPECT_THAT(bench.ask({{7, 600}}).at_ms, ElementsAre(610 + 60));
  bench.ask({{8, 900}});
  EXPECT_THAT(bench.ask({{7, 605}}).at_ms, ElementsAre(20'000 + 40 + 600 + 15 + 30));
  EXPECT_EQ(bench.engine.counters().gpu_hits, Tokens{100});
  EXPECT_EQ(bench.engine.counters().cpu_hits, Tokens{200});
  EXPECT_EQ(bench.engine.counters().disk_hits, Tokens{300});
}

EngineProfile half_windowed() {
  EngineProfile profile = round_profile();
  profile.sliding_window = {31};
  profile.window_share = 0.5;
  profile.max_num_batched_tokens = {50};
  return profile;
}

EngineProfile recurrent() {
  EngineProfile profile = round_profile();
  profile.state_size = {50};
  return profile;
}

TEST(Checkpoints, APromptResumesAtAnEarlierEndOrWhereOthersForked) {
  for (const EngineProfile& profile : {half_windowed(), recurrent()}) {
    Bench bench{profile};
    bench.ask({{7, 205}});
    EXPECT_EQ(bench.ask({{7, 305}}).cached, Tokens{200});
    EXPECT_EQ(bench.ask({{7, 100}, {8, 50}}).cached, Tokens{0});
    EXPECT_EQ(bench.ask({{7, 100}, {9, 50}}).cached, Tokens{100});
    EXPECT_EQ(bench.ask({{7, 250}, {9, 50}}).cached, Tokens{200});
  }
}

TEST(Checkpoints, ARetentionIntervalAddsWindowsButStatesOnlyWhereAStepEnds) {
  const auto resumed = [](EngineProfile profile, std::int64_t budget) {
    profile.prefix_cache_retention_interval = {60};
    profile.max_num_batched_tokens = {budget};
    Bench bench{profile};
    bench.ask({{7, 305}});
    return bench.ask({{7, 140}, {8, 50}}).cached.n;
  };
  EXPECT_EQ(resumed(half_windowed(), 50), 120);
  EXPECT_EQ(resumed(recurrent(), 50), 0);
  EXPECT_EQ(resumed(recurrent(), 45), 120);  // A chunk ends on a whole block.
}

TEST(Checkpoints, WindowsThatOverlapLetAPromptResumeBetweenThem) {
  Bench bench{half_windowed()};
  bench.ask({{7, 205}});
  bench.ask({{7, 225}});
  EXPECT_EQ(bench.ask({{7, 210}, {8, 50}}).cached, Tokens{210});
}

TEST(Checkpoints, WindowedLayersLeaveRoomForLongerAndMorePrompts) {
  EXPECT_EQ(half_windowed().context_limit(), Tokens{1910});
  Bench bench{half_windowed()};
  bench.ask({{7, 805}});
  bench.ask({{8, 805}});
  EXPECT_EQ(bench.ask({{7, 815}}).cached, Tokens{800});
}

TEST(Checkpoints, BlocksBehindTheWindowAreHeldUntilTheirStepIsKnownToBeOver) {
  for (const std::int64_t async : {0, 1}) {
    EngineProfile profile = half_windowed();
    profile.async_scheduling = async;
    Bench bench{profile};
    bench.send(1, 7, 45, 5);
    const auto usage_at = [&](Duration t) {
      bench.run_until(t);
      return bench.engine.load().kv_usage;
    };
    const double prefilling = usage_at(50ms);
    EXPECT_DOUBLE_EQ(prefilling, 0.05);
    EXPECT_EQ(usage_at(60ms) < prefilling, async == 0);
    EXPECT_LT(usage_at(70ms), prefilling);
  }
}

TEST(Checkpoints, EachRunningRequestHoldsStatesAndAPrefillStopsToSaveOne) {
  Bench bench{recurrent()};
  bench.send(1, 7, 105, 2);
  bench.run_until(1ms);
  EXPECT_DOUBLE_EQ(bench.engine.load().kv_usage, 0.15);
  bench.run_until(111ms);
  EXPECT_DOUBLE_EQ(bench.engine.load().kv_usage, 0.21);
  bench.run_until(1s);
  EXPECT_THAT(bench.seen[1].at_ms, ElementsAre(110 + 15, 135));
}

TEST(Checkpoints, DecodingPastABlockHoldsASecondState) {
  Bench bench{recurrent()};
  bench.send(1, 7, 105, 30);
  for (const auto& [at, blocks] : {std::pair{150ms, 11}, {220ms, 12 + 5}, {320ms, 13 + 5}}) {
    bench.run_until(at);
    EXPECT_DOUBLE_EQ(bench.engine.load().kv_usage, (blocks + 5) / 100.0) << at.count();
  }
}

TEST(Checkpoints, AStateIsOfUseOnlyAfterTheStepThatComputesIt) {
  Bench bench{recurrent()};
  bench.send(1, 7, 105, 1);
  bench.send(2, 7, 108, 1);
  bench.run_until(1s);
  EXPECT_EQ(bench.seen[2].cached, Tokens{100});
  EXPECT_THAT(bench.seen[2].at_ms, ElementsAre(110 + 10 + 5 + 8));
}

TEST(Checkpoints, BlocksThatAreComputedAgainTakeRoomTwiceUntilTheOlderAreEvicted) {
  for (const auto& [pressure, kept] : {std::pair{105, 100}, {305, 0}}) {
    Bench bench{recurrent()};
    bench.ask({{8, 105}});
    bench.ask({{7, 200}, {1, 15}});
    EXPECT_EQ(bench.ask({{7, 200}, {2, 15}}).cached, Tokens{0});
    bench.ask({{6, pressure}});
    EXPECT_EQ(bench.ask({{8, 115}}).cached.n, kept);
  }
  Bench bench{recurrent()};
  bench.ask({{7, 200}, {1, 15}});
  bench.ask({{8, 105}});
  bench.ask({{7, 200}, {2, 15}});
  bench.ask({{6, 305}});
  EXPECT_EQ(bench.ask({{8, 115}}).cached, Tokens{100});
}

TEST(Checkpoints, TheStateThatAPrefillResumesFromTakesRoomOnce) {
  Bench bench{recurrent()};
  bench.ask({{8, 105}});
  bench.ask({{7, 735}});
  bench.ask({{7, 738}});  // 150 tokens for the first prompt, 740 for this, and two states.
  EXPECT_EQ(bench.ask({{8, 105}}).cached, Tokens{100});
}

TEST(Checkpoints, AStateAgesOnlyOnceItsRequestLetsItGo) {
  for (const std::int64_t output : {1, 3}) {
    Bench bench{recurrent()};
    bench.send(1, 8, 105, 1);
    bench.send(2, 7, 105, output);
    bench.run_until(1s);
    bench.ask({{6, 745}});  // It evicts the first prompt and one state.
    EXPECT_EQ(bench.ask({{7, 105}}).cached, Tokens{100}) << output;
  }
}

TEST(Checkpoints, AConversationsOldStatesGoBeforeAnothersBlocks) {
  Bench bench{recurrent()};
  bench.ask({{8, 105}});
  for (std::int64_t prompt = 105; prompt < 400; prompt += 10) bench.ask({{7, prompt}});
  EXPECT_EQ(bench.ask({{8, 115}}).cached, Tokens{100});
}

}  // namespace
}  // namespace reprise
