#include <fmt/core.h>

#include "tests/traces/logs/compiled.hpp"
#include "traces/plan.hpp"

namespace reprise::logs {
namespace {

using namespace std::chrono_literals;

// Writes one agent's lines. Each follows the last, unless `from` says otherwise.
class ClaudeLog {
 public:
  explicit ClaudeLog(std::string session = "s", std::string agent = "", bool sidechain = false)
      : session_{std::move(session)}, agent_{std::move(agent)} {
    if (sidechain || !agent_.empty()) extra_ = R"("isSidechain":true,)";
    if (!agent_.empty()) extra_ += fmt::format(R"("agentId":"{}",)", agent_);
  }

  ClaudeLog& from(const std::string& uuid) {
    last_ = uuid;
    return *this;
  }
  ClaudeLog& model(const std::string& name) {
    model_ = name;
    return *this;
  }
  ClaudeLog& user(int t, const std::string& text = "go on") {
    return line(t, "user", fmt::format(R"("message":{{"content":"{}"}})", text));
  }
  // The line's uuid is the message's id.
  ClaudeLog& reply(int t, const std::string& id, int in, const std::string& blocks = "",
                   int out = 50) {
    return line(
        t, "assistant",
        fmt::format(R"("message":{{"id":"{}","model":"{}","content":[{}],"usage":)"
                    R"({{"input_tokens":3,"cache_read_input_tokens":{},"output_tokens":{}}}}})",
                    id, model_, blocks, in - 3, out),
        id);
  }
  ClaudeLog& result(int t, const std::string& tool, const std::string& details = "") {
    return line(
        t, "user",
        fmt::format(R"("message":{{"content":[{{"type":"tool_result","tool_use_id":"{}"}}]}},)"
                    R"("toolUseResult":{{{}}})",
                    tool, details));
  }
  ClaudeLog& compact(int t) {
    const std::string summarised = std::exchange(last_, "");
    return line(
        t, "system",
        fmt::format(R"("subtype":"compact_boundary","logicalParentUuid":"{}")", summarised));
  }

  std::string text;

 private:
  ClaudeLog& line(int t, const std::string& type, const std::string& fields,
                  std::string uuid = "") {
    if (uuid.empty()) uuid = fmt::format("{}{}-{}", session_, agent_, t);
    text += fmt::format(
        R"({{"parentUuid":{},{}"sessionId":"{}","type":"{}","uuid":"{}","timestamp":"{}",{}}})"
        "\n",
        last_.empty() ? "null" : '"' + last_ + '"', extra_, session_, type, uuid, date_at(t),
        fields);
    return from(uuid);
  }

  std::string session_;
  std::string agent_;
  std::string extra_;
  std::string model_ = "claude-opus-4-6";
  std::string last_;
};

std::string task(const std::string& id, const std::string& tool = "Task") {
  return fmt::format(
      R"({{"type":"tool_use","id":"{0}","name":"{1}","input":{{"prompt":"do {0}"}}}})", id, tool);
}

std::string says(std::size_t bytes) {
  return fmt::format(R"({{"type":"text","text":"{}"}})", std::string(bytes, 'x'));
}

TEST(ClaudeCode, TheLinesOfOneResponseAreOneRequestWithTheLargestOutput) {
  ClaudeLog log;
  log.user(10).reply(12, "a", 6400, "", 2).from("a").reply(14, "a", 6400, "", 90);
  log.result(20, "x").reply(23, "b", 7040);
  const Compiled compiled = compile_text(log.text);
  const Plan plan = only_plan(compiled);
  EXPECT_EQ(turn_inputs(plan, 0), (Counts{6400, 7040}));
  EXPECT_EQ(plan.turn({0, 0}).out, Tokens{90});
  EXPECT_EQ(plan.turn({0, 1}).start, 10s);
  EXPECT_EQ(plan.turn({0, 1}).api_time, 3s);
  EXPECT_EQ(hit_blocks(plan, 0), (Counts{0, 100}));
}

TEST(ClaudeCode, APlaceholderOutputCountIsEstimatedAndCounted) {
  const Compiled compiled = compile_text(ClaudeLog{}
                                             .user(0)
                                             .reply(1, "a", 640, says(3000), 1)
                                             .reply(2, "b", 2000, says(3000), 700)
                                             .text);
  EXPECT_EQ(compiled.request(0, 0).out, Tokens{1000});
  EXPECT_EQ(compiled.request(0, 1).out, Tokens{700});
  EXPECT_EQ(compiled.counted("implausible output"), 1U);
}

TEST(ClaudeCode, ARewindSharesOnlyWhatItGoesBackTo) {
  ClaudeLog log;
  log.user(0)
      .reply(1, "a", 6400)
      .user(2)
      .reply(3, "b", 12800)
      .from("a")
      .user(4)
      .reply(5, "c", 19200);
  EXPECT_EQ(hit_blocks(only_plan(compile_text(log.text)), 0), (Counts{0, 100, 100}));
}

TEST(ClaudeCode, CompactionIsATurnOfTheParentAndKeepsOnlyTheHiddenPrefix) {
  ClaudeLog log;
  log.user(0, std::string(2560, 'x')).reply(1, "a", 7040).user(2).reply(3, "b", 64000);
  log.compact(30).user(31).reply(33, "c", 9600);
  ClaudeLog summary{"s", "acompact-1"};
  summary.from("b").user(10).reply(29, "sum", 65000);
  const Compiled compiled =
      compile_files({{"s.jsonl", log.text}, {"s/subagents/agent-acompact-1.jsonl", summary.text}});
  const Plan plan = only_plan(compiled);
  EXPECT_EQ(compiled.traces[0].system_tokens, Tokens{6400});
  EXPECT_EQ(turn_inputs(plan, 0), (Counts{7040, 64000, 65000, 9600}));
  EXPECT_EQ(hit_blocks(plan, 0), (Counts{0, 110, 1000, 100}));
}

TEST(ClaudeCode, LengthsOverruleAChainThatBreaksOrRunsThroughACompaction) {
  ClaudeLog log;
  log.user(0).reply(1, "a", 6410).user(2).reply(3, "b", 7040).from("").user(4).reply(5, "c", 7680);
  log.result(6, "x").reply(7, "d", 64000).compact(8).from("d").user(9).reply(10, "e", 9600);
  EXPECT_EQ(hit_blocks(only_plan(compile_text(log.text)), 0), (Counts{0, 100, 110, 120, 100}));
}

TEST(ClaudeCode, ACompactionAfterANightStaysInTheConversation) {
  ClaudeLog log;
  log.user(0).reply(1, "a", 6400).user(2).reply(3, "b", 64000);
  log.compact(40000).user(40001).reply(40003, "c", 9600).user(40010).reply(40011, "d", 9700);
  const Compiled compiled = compile_text(log.text);
  const Plan plan = only_plan(compiled);
  ASSERT_EQ(plan.conversations.size(), 1U);
  EXPECT_EQ(plan.turn({0, 3}).delay, 7s);
  EXPECT_EQ(compiled.counted("pauses"), 1U);
}

TEST(ClaudeCode, AllThreeSubagentLayoutsGiveOneTrace) {
  const auto child = [](const std::string& agent) {
    return ClaudeLog{"s", agent, true}
        .user(6, "do t")
        .reply(8, "k1", 3200)
        .reply(20, "k2", 3840)
        .text;
  };
  ClaudeLog log;
  const std::string before = log.user(0).reply(5, "a", 6400, task("t")).text;
  const std::string after =
      log.result(21, "t", R"("agentId":"k")").reply(25, "b", 7040).text.substr(before.size());
  const Compiled nested =
      compile_files({{"s.jsonl", log.text}, {"s/subagents/agent-k.jsonl", child("k")}});
  EXPECT_EQ(compile_files({{"s.jsonl", log.text}, {"agent-k.jsonl", child("k")}}).traces,
            nested.traces);
  EXPECT_EQ(compile_text(before + child("") + after).traces, nested.traces);

  const Plan plan = only_plan(nested);
  EXPECT_EQ(edges(plan), (Edges{"0:0 spawns 1, 0:1 joins"}));
  EXPECT_EQ(turn_inputs(plan, 1), (Counts{3200, 3840}));
  EXPECT_EQ(plan.turn({1, 0}).start, 6s);
  EXPECT_FALSE(plan.groups[0].overlaps_spawn_turn);
}

TEST(ClaudeCode, SubagentsOfOneKindShareAHiddenPrefixAndTheParentKnowsTheirLastOutput) {
  ClaudeLog log;
  log.user(0).reply(5, "a", 6400, task("t") + "," + task("u"));
  log.result(20, "t", R"("agentId":"k","usage":{"input_tokens":3210,"output_tokens":997})");
  log.result(21, "u", R"("agentId":"l")").reply(25, "b", 7040);
  const Plan plan = only_plan(compile_files(
      {{"s.jsonl", log.text},
       {"agent-k.jsonl", ClaudeLog{"s", "k"}.user(6).reply(19, "k1", 3210, says(900), 1).text},
       {"agent-l.jsonl", ClaudeLog{"s", "l"}.user(7).reply(18, "l1", 4000).text}}));
  EXPECT_EQ(edges(plan), (Edges{"0:0 spawns 1, 0:1 joins", "0:0 spawns 2, 0:1 joins"}));
  EXPECT_EQ(plan.turn({1, 0}).out, Tokens{997});
  EXPECT_EQ(hit_blocks(plan, 1), Counts{0});
  EXPECT_EQ(hit_blocks(plan, 2), Counts{50});
}

TEST(ClaudeCode, ABackgroundAgentHoldsUpOnlyTheTurnThatHearsFromIt) {
  ClaudeLog log;
  log.user(0)
      .reply(5, "a", 6400, task("t"))
      .result(6, "t", R"("agentId":"k","status":"async_launched")");
  log.reply(8, "b", 7000).result(30, "other").reply(31, "c", 7500);
  const std::string child = ClaudeLog{"s", "k"}.user(6).reply(20, "k1", 3200).text;
  const auto compiled = [&] {
    return only_plan(compile_files({{"s.jsonl", log.text}, {"k.jsonl", child}}));
  };
  EXPECT_EQ(edges(compiled()), Edges{"0:0 spawns 1"});
  log.user(32, "task-notification").reply(35, "d", 8000);
  EXPECT_EQ(edges(compiled()), Edges{"0:0 spawns 1, 0:3 joins"});
}

TEST(ClaudeCode, WorkflowAgentsAndTheirSubagentsHangOnTheCallsThatStartedThem) {
  ClaudeLog log;
  log.user(0)
      .reply(5, "a", 6400, task("w", "Workflow"))
      .result(6, "w", R"("runId":"wf_1","isAsync":true)");
  log.reply(7, "b", 7000).user(60).reply(61, "c", 8000);
  ClaudeLog worker{"other", "k"};
  worker.user(20)
      .reply(21, "k1", 3200, task("t"))
      .result(30, "t", R"("agentId":"l")")
      .reply(31, "k2", 4000);
  const Plan plan = only_plan(compile_files(
      {{"s.jsonl", log.text},
       {"s/subagents/workflows/wf_1/agent-k.jsonl", worker.text},
       {"s/subagents/agent-l.jsonl", ClaudeLog{"s", "l"}.user(22).reply(29, "l1", 1000).text}}));
  EXPECT_EQ(edges(plan), (Edges{"0:0 spawns 1, 0:2 joins", "1:0 spawns 2, 1:1 joins"}));
}

TEST(ClaudeCode, AnAgentThatRanBeforeTheFirstTurnOrHasNoParentIsKept) {
  const Compiled compiled = compile_files(
      {{"s.jsonl", ClaudeLog{}.user(10).reply(11, "a", 6400).user(20).reply(21, "b", 7000).text},
       {"agent-k.jsonl", ClaudeLog{"s", "k"}.reply(1, "k1", 1100).text},
       {"agent-l.jsonl", ClaudeLog{"gone", "l"}.reply(2, "l1", 1200).text}});
  ASSERT_EQ(compiled.traces.size(), 2U);
  EXPECT_EQ(edges(make_plan(compiled.traces[0])), Edges{"0:0 spawns 1"});
  EXPECT_EQ(compiled.request(1, 0).in, Tokens{1200});
}

TEST(ClaudeCode, ASubagentWhoseLogIsMissingIsCounted) {
  ClaudeLog log;
  log.user(0).reply(5, "a", 6400, task("t")).result(9, "t", R"("agentId":"k")");
  EXPECT_EQ(compile_text(log.text).counted("log is missing"), 1U);
}

TEST(ClaudeCode, AForkedAgentStartsFromItsParentsContext) {
  const std::string fork =
      R"({"type":"fork-context-ref","parentSessionId":"s","parentLastUuid":"a"})"
      "\n" +
      ClaudeLog{"s", "k"}.user(6).reply(9, "k1", 7000).text;
  const Plan plan = only_plan(compile_files(
      {{"s.jsonl", ClaudeLog{}.user(0).reply(5, "a", 6400).text}, {"agent-k.jsonl", fork}}));
  EXPECT_EQ(hit_blocks(plan, 1), Counts{100});
}

TEST(ClaudeCode, SubagentsSpawnWhereTheyDidAfterTheModelChanges) {
  ClaudeLog log;
  log.user(0).reply(1, "a", 6400).model("claude-sonnet-4-5").user(2).reply(3, "b", 7000, task("t"));
  log.result(9, "t", R"("agentId":"k")").reply(10, "c", 8000);
  const Compiled compiled = compile_files(
      {{"s.jsonl", log.text}, {"k.jsonl", ClaudeLog{"s", "k"}.user(4).reply(8, "k1", 3200).text}});
  EXPECT_EQ(edges(only_plan(compiled)), Edges{"0:1 spawns 1, 0:2 joins"});
  EXPECT_EQ(compiled.counted("change model"), 1U);
}

TEST(ClaudeCode, AResumeContinuesItsOriginalWhateverTheFilesAreCalled) {
  const std::string first = ClaudeLog{"s"}.user(0).reply(1, "a", 6400).text;
  const std::string copying =
      ClaudeLog{"r"}.user(0).reply(1, "a", 6400).user(50).reply(51, "b", 7000).text;
  const std::string pointing = ClaudeLog{"r"}.from("a").user(50).reply(51, "b", 7000).text;
  const Compiled compiled = compile_files({{"1.jsonl", first}, {"2.jsonl", copying}});
  EXPECT_EQ(hit_blocks(only_plan(compiled), 0), (Counts{0, 100}));
  EXPECT_EQ(compiled.counted("copies"), 1U);
  EXPECT_EQ(compile_files({{"2.jsonl", first}, {"1.jsonl", copying}}).traces, compiled.traces);
  EXPECT_EQ(compile_files({{"2.jsonl", first}, {"1.jsonl", pointing}}).traces, compiled.traces);
}

TEST(ClaudeCode, ABranchThatRunsBesideItsOriginalKeepsItsTimes) {
  const auto branch = [](const std::string& id, int t) {
    return ClaudeLog{id}.user(0).reply(1, "a", 6400).user(t).reply(t + 10, id, 7000).text;
  };
  const Plan plan =
      only_plan(compile_files({{"1.jsonl", branch("b", 5)}, {"2.jsonl", branch("c", 8)}}));
  EXPECT_EQ(plan.turn({1, 0}).start, 8s);
  EXPECT_EQ(hit_blocks(plan, 1), Counts{100});
}

TEST(ClaudeCode, DamageIsCountedAndCostsNoOtherRequest) {
  ClaudeLog log;
  log.user(0).reply(1, "a", 6400, R"({"type":"text","text":"half an emoji \ud83d"})");
  const std::string clean = log.text;
  log.model("<synthetic>")
      .reply(2, "error", 10)
      .model("claude-opus-4-6")
      .user(3)
      .reply(4, "b", 7000);
  const Compiled compiled =
      compile_files({{"s.jsonl", "\xef\xbb\xbf\r\n" + log.text + "[1]\r\n\n" + clean.substr(0, 30)},
                     {"empty.jsonl", ""},
                     {"notes.md", "# Notes\nOn logs:\n" + clean},
                     {"title.jsonl", R"({"type":"summary","leafUuid":"x"})"}});
  EXPECT_EQ(hit_blocks(only_plan(compiled), 0), (Counts{0, 100}));
  for (const char* cause :
       {"no model wrote", "not a JSON", "cut last", "empty", "no known", "without a request"}) {
    EXPECT_EQ(compiled.counted(cause), 1U) << cause;
  }
}

TEST(ClaudeCode, ACycleOfParentsLosesNothing) {
  const Compiled compiled =
      compile_text(ClaudeLog{}.from("b").reply(1, "a", 640).reply(2, "b", 700).text);
  EXPECT_EQ(turn_inputs(only_plan(compiled), 0), (Counts{640, 700}));
}

TEST(ClaudeCode, SubagentsNestedPastTheLimitMoveUp) {
  constexpr int kAgents = 200;
  std::string text = ClaudeLog{}.user(0).reply(1, "a", 640, task("1")).text;
  for (int i = 1; i <= kAgents; ++i) {
    const std::string id = std::to_string(i);
    text += ClaudeLog{"s", id}
                .user(2 * i, "do " + id)
                .reply(2 * i + 1, id, 640, task(std::to_string(i + 1)))
                .text;
  }
  const Compiled compiled = compile_text(text);
  EXPECT_EQ(only_plan(compiled).turn_count(), kAgents + 1U);
  EXPECT_EQ(compiled.counted("nested deeper"), kAgents - 8U);
}

TEST(ClaudeCode, InputPastALimitIsRefusedWithItsLine) {
  const std::string first = ClaudeLog{}.user(0).text;
  EXPECT_THAT([&] { compile_text(first + R"({"a":)" + std::string(5000, '[') + "}"); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("log.jsonl:2: nested deeper")));
  EXPECT_THAT([&] { compile_text(first + ClaudeLog{}.reply(1, "a", 2'000'000'000).text); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("log.jsonl:2: a token count")));
}

}  // namespace
}  // namespace reprise::logs
