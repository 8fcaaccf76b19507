#include "traces/plan.hpp"

#include <gmock/gmock.h>

#include "base/random.hpp"
#include "tests/traces/builders.hpp"
#include "traces/corpus.hpp"
#include "traces/generate.hpp"
#include "traces/id_set.hpp"

namespace reprise::trace_testing {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> layouts(const Plan& plan, std::size_t conversation = 0) {
  std::vector<std::string> all(plan.conversations[conversation].turns.size());
  for (std::size_t k = 0; k < all.size(); ++k) all[k] = in_short(plan.messages({conversation, k}));
  return all;
}

// "name 0 2": each conversation with the entries that are its turns.
std::vector<std::string> split_of(const Plan& plan) {
  std::vector<std::string> all;
  for (const Conversation& conversation : plan.conversations) {
    all.push_back(conversation.id);
    for (const Turn& turn : conversation.turns)
      all.back() += " " + std::to_string(turn.source.back());
  }
  return all;
}

// "parent@spawn>join: children".
std::vector<std::string> edges_of(const Plan& plan) {
  std::vector<std::string> all;
  for (const Group& group : plan.groups) {
    all.push_back(std::to_string(group.parent) + "@" + std::to_string(group.spawn_turn) + ">" +
                  (group.join_turn ? std::to_string(*group.join_turn) : "none") + ":");
    for (const std::size_t c : group.children) all.back() += " " + std::to_string(c);
  }
  return all;
}

TEST(Messages, HistoryKeepsItsRolesThroughGrowthPullBackAndCompaction) {
  Trace trace =
      session({sized(call(0, {1, 2, 3}), 200, 70), sized(call(10, {1, 2, 3, 4, 5, 6}), 400, 130),
               sized(call(20, {1, 2, 3, 4, 5, 6, 7, 8, 9}), 576, 0),
               call(30, {1, 2, 3, 4, 5, 6, 7, 8}), sized(call(40, {1, 2, 20, 21}), 266, 5)});
  trace.tool_tokens = {70};
  trace.system_tokens = {30};
  EXPECT_THAT(layouts(make_plan(trace)),
              ElementsAre("S2 U1+8", "S2 U1 A2 U1+16", "S2 U1 A2 U1 A1 U2", "S2 U1 A2 U1 A1 U1",
                          "S2 U2+10"));
}

TEST(Messages, ASystemMessageThatShrankIsNotRebuilt) {
  Trace trace = session({call(0, {1, 2, 3}), call(10, {1, 7, 8}), call(20, {1, 7, 8, 9, 10})});
  trace.system_tokens = {128};
  EXPECT_THAT(layouts(make_plan(trace)), ElementsAre("S2 U1", "S1 U2", "S1 U2 A1 U1"));
}

TEST(Messages, AHashedPartialBlockDoesNotShortenTheNextPrompt) {
  const Plan plan = make_plan(session(
      {sized(call(0, {1, 2, 3, 4}), 212, 9), sized(call(10, {1, 2, 3, 4, 5, 6, 7}), 400, 9)}));
  EXPECT_THAT(layouts(plan), ElementsAre("U3+20", "U3 A1 U2+16"));
}

TEST(Messages, TokensWithoutIdsAreFiller) {
  const Plan plan = make_plan(session({sized(call(0, {1}), 300, 9), sized(call(9, {}), 70, 9)}));
  EXPECT_THAT(layouts(plan), ElementsAre("U1+236", "U0+70"));
}

TEST(Messages, UseTheDeclaredBlockSize) {
  Trace trace = session({sized(call(0, {1, 2}), 40, 20), sized(call(9, {1, 2, 3, 4, 5}), 80, 1)});
  trace.block_size = {16};
  EXPECT_THAT(layouts(make_plan(trace)), ElementsAre("U2+8", "U2 A2 U1"));
}

TEST(Messages, TileEveryPromptExactlyAndEndWithTheUser) {
  const Corpus corpus = make_corpus(
      generate_traces({.sessions = 5, .turns = 15, .max_context = {60'000}, .spawn_chance = 0.2}));
  for (const Plan& plan : corpus.plans) {
    for (std::size_t c = 0; c < plan.conversations.size(); ++c) {
      for (std::size_t k = 0; k < plan.conversations[c].turns.size(); ++k) {
        const std::vector<Message> messages = plan.messages({c, k});
        Blocks end;
        for (const Message& message : messages) {
          ASSERT_EQ(std::exchange(end, message.end), message.begin);
        }
        ASSERT_EQ(tokens_in(end, plan.block_size) + messages.back().tail, plan.turn({c, k}).in);
        ASSERT_EQ(messages.back().role, Role::user);
      }
    }
  }
}

Plan fan_out_plan() {
  return make_plan(session({call(0, {99}, "title"), call(3, {1, 2, 3}), call(6, {1, 2, 10}),
                            lasting(call(7, {1, 2, 20}), 30), call(9, {1, 2, 10, 11}),
                            call(12, {1, 2, 3, 4}), call(20, {1, 30}), call(25, {50, 51})}));
}

TEST(Chains, InterleavedRequestsSplitByPrefixAndACompactionStaysInTheRoot) {
  const Plan plan = fan_out_plan();
  EXPECT_THAT(split_of(plan),
              ElementsAre("s 0 1 5 6", "s::fa:000 2 4", "s::aux:001 3", "s::aux:002 7"));
  EXPECT_THAT(edges_of(plan), ElementsAre("0@1>2: 1", "0@1>none: 2", "0@3>none: 3"));
  EXPECT_EQ(plan.turn({0, 0}).model, 0);
  EXPECT_EQ(plan.turn({0, 1}).model, 1);
  EXPECT_EQ(plan.turn({0, 2}).delay, 7s);
}

TEST(Chains, ATurnWaitsOnlyForWhatNoLaterTurnHasWaitedOut) {
  const Plan plan = fan_out_plan();
  EXPECT_THAT(plan.turn({0, 1}).waits_for, ElementsAre());
  EXPECT_THAT(plan.turn({1, 1}).waits_for, ElementsAre(TurnRef{0, 1}));
  EXPECT_THAT(plan.turn({0, 2}).waits_for, ElementsAre(TurnRef{1, 1}));
  EXPECT_THAT(plan.turn({3, 0}).waits_for, ElementsAre(TurnRef{0, 3}));
}

TEST(Chains, RequestsThatStartTogetherDoNotWaitForEachOther) {
  const Plan plan =
      make_plan(session({lasting(call(5, {1, 2}), {}), lasting(call(5, {1, 3}, "other"), {})}));
  EXPECT_THAT(plan.turn({0, 0}).waits_for, ElementsAre());
  EXPECT_THAT(plan.turn({1, 0}).waits_for, ElementsAre());
}

TEST(Chains, AnotherModelOrAnOverlapStartsASideChain) {
  EXPECT_THAT(split_of(make_plan(session({call(0, {1}), call(5, {1, 2}, "other")}))),
              ElementsAre("s 0", "s::aux:000 1"));
  EXPECT_THAT(split_of(make_plan(session({call(0, {1}), call(1, {1, 2})}))),
              ElementsAre("s 0", "s::aux:000 1"));
}

TEST(Chains, ASmallPrefixAfterAnHourIsAnotherConversation) {
  const auto conversations = [](double t, BlockIds ids) {
    return make_plan(session({call(0, {1, 2, 3, 4}), call(t, std::move(ids))}))
        .conversations.size();
  };
  EXPECT_EQ(conversations(3602, {1, 9}), 1);
  EXPECT_EQ(conversations(3603, {1, 9}), 2);
  EXPECT_EQ(conversations(3603, {1, 2, 9}), 1);
}

TEST(Chains, ThreeOverlappingForksOfOneRequestAreAWorkerGroup) {
  const Plan plan = make_plan(session({call(0, {1, 2, 3}), call(5, {1, 10}), call(5, {1, 20}),
                                       call(5, {1, 30}), call(8, {1, 10, 11}), call(8, {1, 20, 21}),
                                       call(8, {1, 30, 31}), call(20, {1, 2, 3, 4})}));
  EXPECT_THAT(split_of(plan),
              ElementsAre("s 0 7", "s::wg:000_000 1 4", "s::wg:000_001 2 5", "s::wg:000_002 3 6"));
  EXPECT_THAT(edges_of(plan), ElementsAre("0@0>1: 1 2 3"));
}

TEST(Chains, ASideChainHasTheSystemMessageOnlyIfItBeginsWithIt) {
  Trace trace = session({call(0, {1, 2, 3}), call(1, {1, 2, 7}), call(1.5, {1, 8, 9})});
  trace.system_tokens = {100};
  const Plan plan = make_plan(trace);
  EXPECT_THAT(layouts(plan, 1), ElementsAre("S2 U1"));
  EXPECT_THAT(layouts(plan, 2), ElementsAre("U3"));
}

TEST(Chains, ATurnNeverWaitsForAChainThatItHasYetToSpawn) {
  const Plan plan = make_plan(session({call(0, {1}), call(20, {1, 2}), call(5, {1, 7}, "other")}));
  EXPECT_THAT(plan.turn({0, 1}).waits_for, ElementsAre(TurnRef{1, 0}));
  EXPECT_THAT(edges_of(plan), ElementsAre("0@0>none: 1"));
}

TEST(Subagents, JoinAtTheFirstTurnAfterTheirEndOrRunInTheBackground) {
  const Plan plan = make_plan(session(
      {child(0, "orphan", 1000, {call(0, {90})}), call(1, {1, 2}),
       child(5, "a", 6000, {call(0, {10}), call(3, {10, 11})}),
       child(6, "b", {}, {lasting(call(6, {20}), 19)}), call(12, {1, 2, 3}), call(30, {1, 2, 3, 4}),
       child(31, "c", 50000, {call(0, {30}), call(40, {30, 31})}), child(32, "empty", 0, {})}));
  EXPECT_THAT(split_of(plan), ElementsAre("s 1 4 5", "s::sa:a 0 1", "s::sa:b 0", "s::sa:c 0 1"));
  EXPECT_THAT(edges_of(plan), ElementsAre("0@0>1: 1", "0@0>2: 2", "0@2>none: 3"));
  EXPECT_EQ(plan.turn({1, 1}).start, 8s);   // Before its subagent's time, so relative to it.
  EXPECT_EQ(plan.turn({3, 1}).start, 40s);  // Not before it, so absolute.
  EXPECT_FALSE(plan.groups[0].overlaps_spawn_turn);
  EXPECT_TRUE(plan.groups[2].overlaps_spawn_turn);
}

TEST(Subagents, MayHaveSubagentsAndRepeatedNames) {
  const Plan plan = make_plan(session(
      {call(0, {1}),
       child(5, "a", {}, {call(5, {10}), child(3, "b", {}, {call(0, {20})}), call(11, {10, 11})}),
       child(5, "a", {}, {call(5, {30})}), call(20, {1, 2})}));
  EXPECT_THAT(split_of(plan),
              ElementsAre("s 0 3", "s::sa:a 0 2", "s::sa:a::sa:b 0", "s::sa:a~2 0"));
  EXPECT_THAT(edges_of(plan), ElementsAre("1@0>1: 2", "0@0>1: 1 3"));
  EXPECT_THAT(plan.turn({2, 0}).source, ElementsAre(1, 1, 0));
  EXPECT_EQ(plan.turn({2, 0}).start, 8s);
}

TEST(IdealHits, CountLeadingIdsSeenEarlierInAnyConversation) {
  const Plan plan = make_plan(session(
      {call(0, {1, 2, 3}), child(5, "a", {}, {call(5, {1, 2, 9, 3})}), call(9, {1, 2, 9})}));
  EXPECT_EQ(plan.turn({1, 0}).ideal_hits, Blocks{2});
  EXPECT_EQ(plan.turn({0, 1}).ideal_hits, Blocks{3});
}

TEST(IdealHits, CrossTracesOnlyWithinASharedScope) {
  std::vector<Trace> traces{session({call(9, {1, 2})}, "late"), session({call(0, {1, 3})}, "early"),
                            session({call(20, {1, 2})}, "alone")};
  traces[0].shared_scope = traces[1].shared_scope = "file";
  std::vector<std::int64_t> hits;
  for (const Plan& plan : make_corpus(traces).plans) hits.push_back(plan.turn({0, 0}).ideal_hits.n);
  EXPECT_THAT(hits, ElementsAre(1, 0, 0));
}

TEST(IdSet, AgreesWithAPlainSet) {
  Random random{1};
  for (int round = 0; round < 50; ++round) {
    IdSet ranges;
    std::vector<bool> plain(80);
    for (int step = 0; step < 20; ++step) {
      const auto first = static_cast<BlockId>(random.below(70));
      const auto count = static_cast<std::int64_t>(1 + random.below(9));
      BlockIds ids;
      ids.append({first, count});
      const auto from = plain.begin() + first;
      ASSERT_EQ(ranges.has_any_of(ids), std::count(from, from + count, true) > 0);
      ASSERT_EQ(ranges.add(ids).n, std::find(from, from + count, false) - from);
      std::fill_n(from, count, true);
    }
  }
}

TEST(CorpusLimits, DropWholeTracesAndThenKeepTheFirst) {
  const std::vector<Trace> traces{session({call(0, {1}), call(5, {1, 2})}, "long"),
                                  session({call(0, {1})}, "a"), session({call(0, {1})}, "b")};
  const Corpus corpus = make_corpus(traces, {.max_context = Tokens{73}, .max_traces = 1});
  ASSERT_EQ(corpus.plans.size(), 1);
  EXPECT_EQ(corpus.plans[0].trace_id, "a");
  EXPECT_EQ(corpus.too_long, 1);
  EXPECT_EQ(corpus.checksum, make_corpus({traces[1]}).checksum);
  EXPECT_NE(corpus.checksum, make_corpus({traces[2]}).checksum);
  EXPECT_THAT(input_error_of([&] { make_corpus(traces, {.max_context = Tokens{72}}); }),
              HasSubstr("the smallest of the 3 needs 73"));
}

TEST(CorpusLimits, TheOutputCapSparesSubagentsAndLeavesPromptsAlone) {
  const Trace trace =
      session({sized(call(0, {1}), 64, 900), child(5, "a", {}, {sized(call(5, {9}), 64, 500)}),
               sized(call(9, {1, 2, 3, 4}), 256, 0)});
  const Plan plan = make_corpus({trace}, {.max_output = Tokens{10}}).plans[0];
  EXPECT_EQ(plan.turn({0, 0}).out, Tokens{10});
  EXPECT_EQ(plan.turn({0, 1}).out, Tokens{1});
  EXPECT_EQ(plan.turn({1, 0}).out, Tokens{500});
  EXPECT_EQ(plan.peak_context, Tokens{564});
  EXPECT_THAT(layouts(plan), ElementsAre("U1", "U1 A2 U1"));
}

}  // namespace
}  // namespace reprise::trace_testing
