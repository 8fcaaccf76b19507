#include <gmock/gmock.h>

#include <set>

#include "base/random.hpp"
#include "tests/schedule/rig.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

// Every lane begins at its trace's first request, and no idle cap applies.
constexpr LaneSettings kFromTheStart{.start = {0, 0}, .system_idle_cap = std::nullopt};

Timeline replay(const std::vector<Plan>& plans, LaneSettings settings, Duration length,
                const std::function<Answer(const Send&)>& server, WindowSettings window = {}) {
  window.length = length;
  return drive(*make_lane_schedule(plans, settings, window), server);
}

TEST(StartPoint, DrawIsThatOfNumPy) { EXPECT_EQ(start_draw(42, "demo", 0), 0.43155686389300474); }

TEST(StartPoint, LiesInRecordedTimeOverAllConversations) {
  Plan plan = plan_of({{100}, {110}});
  add_child(plan, {.start = 105s}, {{105}, {500}});
  EXPECT_EQ(start_point(plan, {0.25, 0.75}, 0), 200s);
  EXPECT_EQ(start_point(plan, {0.25, 0.75}, 0.5), 300s);
}

// Start points at 250 and 500, which is a quarter of each trace.
struct StartUp : testing::Test {
  std::vector<Plan> plans{plan_of({{0}, {246}, {260}, {300}, {340, 5}, {1000}}),
                          plan_of({{0}, {400}, {520}, {600}, {1100}, {1200}, {2000}})};
  LaneSettings settings{
      .lanes = 2, .start = {0.25, 0.25}, .warmup_per_lane = 2, .play_idle_cap = 300s};
};

TEST_F(StartUp, PrimersLeaveByTheirLeadAndWarmupFollowsTheLastOfThem) {
  const Timeline run = replay(plans, settings, 1s, taking(8));
  EXPECT_EQ(run.play(0, Phase::warmup), "0.1@6 0.2@14 0.3@22");
  EXPECT_EQ(run.play(1, Phase::warmup), "0.1@0 0.2@14 0.3@22");
  EXPECT_EQ(run.status.profiling_start, Time{30s});
  for (const Send& send : run.sends) {
    EXPECT_EQ(send.max_output.n, send.phase == Phase::warmup ? 1 : 9);
  }
}

TEST_F(StartUp, AnIdleSystemMovesAllTimersByOneAmount) {
  // Lane 1 keeps the server busy, so lane 0 shows where its timer was moved to.
  const Timeline run = replay(plans, settings, 200s, [](const Send& send) {
    return Answer{send.lane == 1 && send.phase == Phase::profiling ? 1000.0 : 8};
  });
  EXPECT_EQ(run.play(0), "0.4@0 0.5@171");
  EXPECT_EQ(run.play(1), "0.4@18");
}

TEST_F(StartUp, OnABusyServerOnlyALanesOwnCapHastensIt) {
  settings.system_idle_cap.reset();  // It never applies while other lanes have requests out.
  const Timeline run = replay(plans, settings, 310s, taking(8));
  EXPECT_EQ(run.play(0), "0.4@0 0.5@308");
  EXPECT_EQ(run.play(1), "0.4@300");
}

TEST_F(StartUp, AFailedRootAbortsWarmupButAnEmptyReplyDoesNot) {
  const auto answering = [](Outcome outcome) {
    return [outcome](const Send&) { return Answer{1, outcome}; };
  };
  EXPECT_THAT(replay(plans, settings, 1s, answering(Outcome::failed)).status.abort_reason,
              HasSubstr("warmup request of trace failed"));
  EXPECT_NE(replay(plans, settings, 1s, answering(Outcome::overflow)).status.abort_reason, "");
  EXPECT_EQ(replay(plans, settings, 1s, answering(Outcome::empty)).status.abort_reason, "");
}

TEST_F(StartUp, WarmupGraceRunsFromTheLastSend) {
  settings.warmup_grace = 5s;
  const Timeline run = replay(plans, settings, 1s, taking(8));
  EXPECT_EQ(run.end, Time{27s});
  EXPECT_THAT(run.status.abort_reason, HasSubstr("--warmup-grace-period"));
  EXPECT_FALSE(run.status.profiling_start);
}

Plan spawn_and_join(double spawned, double first) {
  Plan plan = plan_of({{0, 10}, {52}});
  add_child(plan, {.join_turn = 1, .start = from_seconds(spawned)},
            {{first, 20 - first}, {25, 25}});
  return plan;
}

TEST(Join, ParentGoesAtItsTimerWhenItsChildIsDone) {
  EXPECT_EQ(replay({spawn_and_join(13, 14)}, kFromTheStart, 47s, taking(4)).play(0),
            "0.0@0 1.0@5 1.1@14 0.1@46");
}

TEST(Join, ParentWaitsForASlowChildAndIsDueOnlyThen) {
  const Timeline run = replay({spawn_and_join(13, 14)}, kFromTheStart, 97s, taking(30));
  EXPECT_EQ(run.play(0), "0.0@0 1.0@31 1.1@66 0.1@96");
  EXPECT_EQ(run.sends.back().due, Time{96s});
  EXPECT_EQ(run.sends.back().idle, 66s);
}

TEST(Spawn, AChildThatOverlapsItsSpawnTurnIsTimedFromTheSend) {
  for (const double latency : {4, 30}) {
    EXPECT_EQ(replay({spawn_and_join(8, 9)}, kFromTheStart, 10s, taking(latency)).play(0),
              "0.0@0 1.0@9");
  }
}

TEST(Spawn, ABackgroundChildHoldsTheLaneButNotTheRoot) {
  Plan plan = plan_of({{0, 1}, {2, 1}});
  add_child(plan, {.start = 1s}, {{1, 1}, {20, 1}});
  const Timeline run = replay({plan}, kFromTheStart, 22s, taking(1));
  EXPECT_EQ(run.play(0), "0.0@0 1.0@1 0.1@2 1.1@20");
  EXPECT_EQ(run.play(1), "0.0@21");
}

TEST(Spawn, ASubagentJoinsItsOwnSubagents) {
  Plan plan = plan_of({{0, 1}, {4, 1}});
  const std::size_t child = add_child(plan, {.join_turn = 1, .start = 1s}, {{1, 1}, {3, 1}});
  add_child(plan, {.parent = child, .join_turn = 1, .start = 2s}, {{2, 1}});
  EXPECT_EQ(replay({plan}, kFromTheStart, 41s, taking(10)).play(0),
            "0.0@0 1.0@10 2.0@20 1.1@30 0.1@40");
}

TEST(StartPoint, ARootThatJoinsLiveChildrenIsPrimedAndStartsBlocked) {
  LaneSettings settings = kFromTheStart;
  settings.start = {0.4, 0.4};  // At 20.8, between the child's turns.
  const Timeline run = replay({spawn_and_join(13, 14)}, settings, 41s, taking(40));
  EXPECT_EQ(run.play(0, Phase::warmup), "0.0@0 1.0@14");
  EXPECT_EQ(run.play(0), "1.1@0 0.1@40");
}

Plan side_chain_that_the_root_waits_for() {
  Plan plan = plan_of({{0, 1}, {10, 1}});
  add_child(plan, {.start = 2s}, {{2, 1}, {5, 1}});
  plan.conversations[0].turns[1].waits_for = {{1, 1}};
  return plan;
}

TEST(Barrier, HoldsADueTurnUntilTheOtherEndsInAnyWay) {
  const Timeline run =
      replay({side_chain_that_the_root_waits_for()}, kFromTheStart, 63s, [](const Send& send) {
        return Answer{20, send.turn.turn == 1 ? Outcome::failed : Outcome::ok};
      });
  EXPECT_EQ(run.play(0), "0.0@0 1.0@20 1.1@42 0.1@62");
}

TEST(Barrier, AnOverflowEndsItsConversationAndReleasesThoseWaiting) {
  const Timeline run =
      replay({side_chain_that_the_root_waits_for()}, kFromTheStart, 41s, [](const Send& send) {
        return Answer{20, send.turn.conversation == 1 ? Outcome::overflow : Outcome::ok};
      });
  EXPECT_EQ(run.play(0), "0.0@0 1.0@20 0.1@40");
}

TEST(Spawn, ATurnThatOverflowedStartsNoChild) {
  Plan plan = plan_of({{0, 1}, {10, 1}});
  add_child(plan, {.start = 2s}, {{2, 1}});
  const Timeline run = replay({plan}, kFromTheStart, 9s, [](const Send&) {
    return Answer{1, Outcome::overflow};
  });
  EXPECT_EQ(run.play(0), "0.0@0");
}

TEST(Barrier, IdleCapsRepeatButDoNotBypassIt) {
  Plan plan = plan_of({{0, 1}, {100, 1}});
  add_child(plan, {.start = 2s}, {{500, 1}});
  plan.conversations[0].turns[1].waits_for = {{1, 0}};
  LaneSettings own = kFromTheStart;
  own.play_idle_cap = 10s;
  LaneSettings system = kFromTheStart;
  system.system_idle_cap = 10s;
  for (const LaneSettings& settings : {own, system}) {
    EXPECT_EQ(replay({plan}, settings, 13s, taking(1)).play(0), "0.0@0 1.0@11 0.1@12");
  }
}

TEST(Barrier, TurnsThatWaitForEachOtherDoNotStallTheLane) {
  Plan plan = side_chain_that_the_root_waits_for();
  plan.groups[0].spawn_turn = 1;
  plan.groups[0].start = 12s;
  EXPECT_EQ(replay({plan}, kFromTheStart, 15s, taking(1)).play(0), "0.0@0 0.1@10 1.0@11 1.1@14");
}

TEST(Lanes, OneCursorWalksTheTracesAndWraps) {
  LaneSettings settings = kFromTheStart;
  settings.lanes = 2;
  const std::vector<Plan> plans(3, plan_of({{0}}));
  const Timeline run = replay(plans, settings, 4s,
                              [](const Send& send) { return Answer{send.lane == 0 ? 1.0 : 9}; });
  std::vector<std::size_t> drawn;
  std::set<std::uint64_t> scopes;
  for (const Send& send : run.sends) {
    drawn.push_back(send.plan);
    scopes.insert(send.cache_scope);
  }
  EXPECT_THAT(drawn, testing::ElementsAre(0, 1, 2, 0, 1));
  EXPECT_EQ(scopes.size(), 5U);
}

TEST(Lanes, TracesThatShareBlocksShareAMarkerForOnePass) {
  std::vector<Plan> plans(2, plan_of({{0}}));
  for (Plan& plan : plans) plan.shared_scope = "file";
  const Timeline run = replay(plans, kFromTheStart, 3s, taking(1));
  EXPECT_EQ(run.sends.at(0).cache_scope, run.sends.at(1).cache_scope);
  EXPECT_NE(run.sends.at(1).cache_scope, run.sends.at(2).cache_scope);
}

TEST(Window, RepliesInTheGraceCountAndLaterOnesAreCancelled) {
  const Plan plan = plan_of({{0}, {1}});
  const Timeline finished = replay({plan}, kFromTheStart, 10s, taking(39));
  EXPECT_EQ(finished.sends.size(), 1U);
  EXPECT_EQ(finished.end, Time{39s});
  const Timeline cut = replay({plan}, kFromTheStart, 10s, taking(41));
  EXPECT_EQ(cut.cancelled, 1U);
  EXPECT_EQ(cut.end, Time{40s});
}

TEST(Window, TheFailureLimitAppliesFromTheTenthReplyAndLeavesOverflowsOut) {
  const auto first_two = [](Outcome outcome) {
    return [outcome](const Send& send) {
      return Answer{1, send.number < 2 ? outcome : Outcome::ok};
    };
  };
  const WindowSettings limit{.failure_threshold = 0.1};
  const Timeline failed =
      replay({plan_of({{0}})}, kFromTheStart, 20s, first_two(Outcome::failed), limit);
  EXPECT_THAT(failed.status.abort_reason, HasSubstr("2 of 10 requests failed"));
  EXPECT_EQ(replay({plan_of({{0}})}, kFromTheStart, 20s, first_two(Outcome::overflow), limit).end,
            Time{20s});
}

std::vector<Span> random_spans(Random& random, double from) {
  std::vector<Span> spans(1 + random.below(5));
  for (Span& span : spans) span = {from += random.exponential(20), random.exponential(5)};
  return spans;
}

// Its waits point anywhere, so that some form cycles.
Plan random_plan(Random& random) {
  Plan plan = plan_of(random_spans(random, 0));
  for (auto children = random.below(5); children > 0; --children) {
    Group group{.parent = random.below(plan.conversations.size())};
    const auto& turns = plan.conversations[group.parent].turns;
    group.spawn_turn = random.below(turns.size());
    if (const auto join = random.below(turns.size()); join > group.spawn_turn)
      group.join_turn = join;
    group.start = turns[group.spawn_turn].start + from_seconds(random.exponential(5));
    add_child(plan, group, random_spans(random, to_seconds(group.start)));
  }
  for (auto waits = random.below(6); waits > 0; --waits) {
    const auto any_turn = [&] {
      const std::size_t c = random.below(plan.conversations.size());
      return TurnRef{c, random.below(plan.conversations[c].turns.size())};
    };
    const TurnRef at = any_turn();
    plan.conversations[at.conversation].turns[at.turn].waits_for.push_back(any_turn());
  }
  return plan;
}

TEST(Lanes, UnderRandomFailuresNoLaneStallsAndNoTurnIsSentTwice) {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random{seed};
    const std::vector<Plan> plans{random_plan(random), random_plan(random), random_plan(random)};
    LaneSettings settings{
        .lanes = 1 + random.below(4), .seed = seed, .warmup_per_lane = random.below(4)};
    if (random.chance(0.5)) settings.play_idle_cap = 15s;
    if (random.chance(0.3)) settings.system_idle_cap.reset();
    const Timeline run = replay(plans, settings, 1500s, [&](const Send& send) {
      const bool may_fail = send.phase == Phase::profiling || send.turn.conversation > 0;
      return Answer{random.exponential(4), may_fail && random.chance(0.3)
                                               ? static_cast<Outcome>(1 + random.below(3))
                                               : Outcome::ok};
    });

    ASSERT_EQ(run.status.stage, Stage::over);
    ASSERT_EQ(run.status.abort_reason, "");
    EXPECT_EQ(run.status.warmup_done, run.status.warmup_total);
    EXPECT_EQ(run.status.in_flight, run.cancelled);
    std::map<std::pair<std::uint64_t, std::size_t>, std::size_t> last_turn;
    std::vector<Time> last_send(settings.lanes);
    for (std::size_t i = 0; i < run.sends.size(); ++i) {
      const Send& send = run.sends[i];
      ASSERT_EQ(send.number, i);
      ASSERT_LE(send.due, run.sent_at[i]);
      const auto [last, first] =
          last_turn.try_emplace({send.play, send.turn.conversation}, send.turn.turn);
      ASSERT_TRUE(first || ++last->second == send.turn.turn);
      last_send[send.lane] = run.sent_at[i];
    }
    for (const Time time : last_send) EXPECT_GT(time, *run.status.profiling_start + 1000s);
  }
}

}  // namespace
}  // namespace reprise
