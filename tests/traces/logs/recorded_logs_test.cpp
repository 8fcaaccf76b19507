// Real logs, whose totals were counted independently.
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "tests/traces/logs/compiled.hpp"

namespace reprise::logs {
namespace {

struct PlannedTotals {
  std::int64_t requests = 0;
  std::int64_t in = 0;
  std::int64_t hits = 0;
  std::size_t side_chains = 0;
};

PlannedTotals planned_totals(const Compiled& compiled) {
  PlannedTotals totals;
  for (const Trace& trace : compiled.traces) {
    for (const Conversation& conversation : make_plan(trace).conversations) {
      totals.side_chains += conversation.kind == ConversationKind::side_chain ? 1 : 0;
      for (const Turn& turn : conversation.turns) {
        ++totals.requests;
        totals.in += turn.in.n;
        totals.hits += tokens_in(turn.ideal_hits, trace.block_size).n;
      }
    }
  }
  return totals;
}

TEST(RecordedLogs, EveryFolderReplaysAllItsRequestsAndInputTokens) {
  SKIP_WITHOUT_SHARED_DATA();
  const Json folders = read_json_file(kSharedData / "logs/expected.json").at("folders");
  ASSERT_FALSE(folders.empty());
  for (const auto& [name, expected] : folders.items()) {
    SCOPED_TRACE(name);
    if (name == "claude-code/handwritten") continue;  // Its files are unrelated and reuse ids.
    if (expected.at("requests") == 0) {
      EXPECT_THROW(compile_path(kSharedData / "logs" / name), InputError);
      continue;
    }
    const Compiled compiled = compile_path(kSharedData / "logs" / name);
    const PlannedTotals totals = planned_totals(compiled);
    EXPECT_EQ(totals.requests, expected.at("requests"));
    EXPECT_EQ(totals.in, expected.at("input_tokens"));
    EXPECT_EQ(totals.side_chains, 0U);
    if (expected.at("cache_read_tokens") == 0) continue;
    // The summary's prediction is the plan's, and its cache reads are the log's.
    EXPECT_THAT(compiled.report.notes,
                testing::ElementsAre(testing::HasSubstr(fmt::format(
                    "{} tokens predicted, {} logged", with_commas(static_cast<double>(totals.hits)),
                    with_commas(expected.at("cache_read_tokens").get<double>())))));
  }
}

TEST(RecordedLogs, ParallelSubagentsRunThreeAtATime) {
  SKIP_WITHOUT_SHARED_DATA();
  const Plan plan = only_plan(compile_path(kSharedData / "logs/claude-code/parallel-subagents"));
  ASSERT_EQ(plan.groups.size(), 2U);
  for (const Group& group : plan.groups) {
    EXPECT_EQ(group.children.size(), 3U);
    EXPECT_EQ(group.join_turn, group.spawn_turn + 1);
  }
}

TEST(RecordedLogs, TheSummaryRequestIsATurnOfTheRoot) {
  SKIP_WITHOUT_SHARED_DATA();
  const Plan plan = only_plan(compile_path(kSharedData / "logs/claude-code/compaction"));
  ASSERT_EQ(plan.conversations.size(), 2U);
  const Counts inputs = turn_inputs(plan, 0);
  EXPECT_EQ(Counts(inputs.begin() + 101, inputs.begin() + 104), (Counts{166759, 169248, 33960}));
}

TEST(RecordedLogs, GeminiSessionsKeepEveryResponseWithUsage) {
  SKIP_WITHOUT_SHARED_DATA();
  const Compiled compiled = compile_path(kSharedData / "logs/gemini-cli");
  EXPECT_EQ(compiled.traces.size(), 3U);
  EXPECT_EQ(planned_totals(compiled).requests, 13 + 7 + 2);
  EXPECT_EQ(compiled.counted("without usage"), 1U);
}

}  // namespace
}  // namespace reprise::logs
