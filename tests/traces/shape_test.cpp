#include "traces/shape.hpp"

#include <gmock/gmock.h>

#include "tests/traces/builders.hpp"
#include "traces/description.hpp"
#include "traces/generate.hpp"
#include "traces/plan.hpp"

namespace reprise::trace_testing {
namespace {

using testing::HasSubstr;

const GenerateOptions kBusySessions{.sessions = 6,
                                    .turns = 12,
                                    .system_tokens = {700},
                                    .first_prompt = {900},
                                    .max_context = {6000},
                                    .spawn_chance = 0.2,
                                    .subagent_turns = 3};

std::vector<Request> requests_of(const Trace& trace) {
  std::vector<Request> all;
  for_each_request(trace.entries, [&all](const Request& request) { all.push_back(request); });
  return all;
}

// The ids that are kept of sessions "1" to "9", in which session n has n turns of n blocks at most.
std::string kept_by(const Shape& shape) {
  std::string kept;
  Shaper shaper{shape, [&kept](Trace&& trace) { kept += trace.id; }};
  std::vector<Entry> entries;
  BlockIds ids;
  for (int n = 1; n <= 9; ++n) {
    ids.append({n, 1});
    entries.emplace_back(call(10 * n, ids));
    shaper.add(session(entries, std::to_string(n)));
  }
  shaper.finish();
  return kept;
}

TEST(Scale, EveryPairOfPromptsSharesTheScaledPrefix) {
  const Trace original = generate_trace(kBusySessions, 1);
  const std::vector<Request> before = requests_of(original);
  for (const double factor : {0.125, 0.75, 3.0}) {
    Trace trace = original;
    Scaler{factor}.scale(trace);
    const std::vector<Request> after = requests_of(trace);
    for (std::size_t i = 0; i < before.size(); ++i) {
      ASSERT_NEAR(after[i].in.n, before[i].in.n * factor, 0.5);
      ASSERT_NEAR(after[i].out.n, before[i].out.n * factor, 1);
      for (std::size_t j = 0; j <= i; ++j) {
        ASSERT_EQ(common_prefix(after[i].ids, after[j].ids).n,
                  std::floor(common_prefix(before[i].ids, before[j].ids).n * factor));
      }
    }
  }
}

TEST(Scale, KeepsSharingBetweenTheTracesOfAScope) {
  Trace a = session({call(0, {1, 2, 3, 4})});
  Trace b = session({call(0, {1, 2, 8, 9})});
  a.shared_scope = b.shared_scope = "file";
  Scaler scaler{0.5};
  scaler.scale(a);
  scaler.scale(b);
  EXPECT_EQ(requests_of(a)[0].ids, (BlockIds{0, 1}));
  EXPECT_EQ(requests_of(b)[0].ids, (BlockIds{0, 2}));
}

TEST(Scale, DividesLargeBlocksSoThatASharedOneSurvives) {
  Trace trace = session({sized(call(0, {1, 2}), 1024, 9), sized(call(9, {1, 3}), 600, 9)});
  trace.block_size = {512};
  Scaler{0.25}.scale(trace);
  EXPECT_EQ(trace.block_size, Tokens{64});
  EXPECT_EQ(requests_of(trace)[0].ids, (BlockIds{0, 1, 2, 3}));
  EXPECT_EQ(requests_of(trace)[1].ids, (BlockIds{0, 1, 4}));
}

TEST(Shape, FiltersIncludeTheirBoundsAndApplyAfterScaling) {
  EXPECT_EQ(kept_by({.min_turns = 3, .max_turns = 5}), "345");
  EXPECT_EQ(kept_by({.min_context = Tokens{137}, .max_context = Tokens{265}}), "234");
  EXPECT_EQ(kept_by({.scale = 0.5, .max_context = Tokens{265}}), "12345678");
  EXPECT_THAT(input_error_of([] { kept_by({.min_turns = 10}); }),
              HasSubstr("--min-turns left out 9"));
}

TEST(Shape, ASampleDependsOnTheSeedAndKeepsTheOrder) {
  const std::string sample = kept_by({.min_turns = 2, .sample = 4, .seed = 1});
  EXPECT_EQ(sample.size(), 4);
  EXPECT_TRUE(std::is_sorted(sample.begin(), sample.end()));
  EXPECT_EQ(sample, kept_by({.min_turns = 2, .sample = 4, .seed = 1}));
  EXPECT_NE(sample, kept_by({.min_turns = 2, .sample = 4, .seed = 2}));
  EXPECT_EQ(kept_by({.sample = 20}), "123456789");
}

TEST(Generate, ASessionDependsOnlyOnTheOptionsAndItsNumber) {
  GenerateOptions options = kBusySessions;
  EXPECT_EQ(generate_traces(options)[3], generate_trace(options, 3));
  options.seed += 1;
  EXPECT_NE(generate_trace(options, 3).entries, generate_trace(kBusySessions, 3).entries);
}

TEST(Generate, SessionsFitTheContextAndReplayAsTheyWereMade) {
  std::size_t groups = 0;
  std::size_t compactions = 0;
  for (const Trace& trace : generate_traces(kBusySessions)) {
    const Plan plan = make_plan(trace);
    EXPECT_LE(plan.peak_context, kBusySessions.max_context);
    EXPECT_EQ(plan.turn_count(), count_requests(trace));
    for (const Conversation& conversation : plan.conversations) {
      EXPECT_NE(conversation.kind, ConversationKind::side_chain);
      for (std::size_t k = 1; k < conversation.turns.size(); ++k) {
        compactions += conversation.turns[k].in < conversation.turns[k - 1].in ? 1 : 0;
      }
    }
    for (const Group& group : plan.groups) EXPECT_EQ(group.join_turn, group.spawn_turn + 1);
    groups += plan.groups.size();
  }
  EXPECT_GT(groups, 0);
  EXPECT_GT(compactions, 0);
}

TEST(Description, APartialLastBlockCountsForItsOwnTokens) {
  Description description;
  for (const double t : {0.0, 5.0}) {
    Trace trace =
        session({sized(call(t, {1, t > 0 ? 2 : 3}), 100, 9), sized(call(t + 9, {1, 2}), 100, 9)});
    trace.shared_scope = "file";
    description.add(trace);
  }
  description.finish();
  EXPECT_EQ(description.ideal_hit_rate(), (0 + 64 + 100 + 100) / 400.0);
}

}  // namespace
}  // namespace reprise::trace_testing
