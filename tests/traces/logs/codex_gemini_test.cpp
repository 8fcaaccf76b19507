#include <fmt/core.h>

#include "tests/traces/logs/compiled.hpp"

namespace reprise::logs {
namespace {

using namespace std::chrono_literals;

class CodexLog {
 public:
  CodexLog(int t, const std::string& id, const std::string& more = "") {
    line(t, "session_meta", fmt::format(R"("id":"{}"{})", id, more));
    line(t, "turn_context", R"("model":"gpt-5-codex")");
  }

  CodexLog& line(int t, const std::string& type, const std::string& payload) {
    text += fmt::format(R"({{"timestamp":"{}","type":"{}","payload":{{{}}}}})"
                        "\n",
                        date_at(t), type, payload);
    return *this;
  }
  CodexLog& item(int t, const std::string& type) {
    return line(t, "response_item", fmt::format(R"("type":"{}")", type));
  }
  CodexLog& user(int t) { return line(t, "event_msg", R"("type":"user_message")"); }
  CodexLog& usage(int t, int in) {
    total_ += in;
    return repeat(t, in);
  }
  CodexLog& repeat(int t, int in) {
    return line(
        t, "event_msg",
        fmt::format(R"("type":"token_count","info":{{"total_token_usage":{{"input_tokens":{}}},)"
                    R"("last_token_usage":{{"input_tokens":{},"output_tokens":9}}}})",
                    total_, in));
  }

  std::string text;

 private:
  int total_ = 0;
};

std::string spawned_by(const std::string& parent) {
  return fmt::format(R"(,"source":{{"subagent":{{"thread_spawn":{{"parent_thread_id":"{}"}}}}}})",
                     parent);
}

TEST(Codex, OnlyANewRunningTotalIsARequest) {
  const std::string log =
      CodexLog{0, "p"}.user(1).usage(3, 6400).repeat(4, 6400).usage(8, 7000).repeat(9, 0).text;
  EXPECT_EQ(turn_inputs(only_plan(compile_text(log)), 0), (Counts{6400, 7000}));
}

TEST(Codex, ToolsAreThinkTimeWhicheverSideOfThemTheUsageIsOn) {
  CodexLog early{0, "p"};
  early.user(1).item(3, "function_call").usage(3, 6400).item(10, "function_call_output");
  CodexLog late{0, "p"};
  late.user(1).item(3, "function_call").item(10, "function_call_output").usage(10, 6400);
  for (CodexLog* log : {&early, &late}) {
    const Plan plan = only_plan(compile_text(log->item(12, "reasoning").usage(14, 7000).text));
    EXPECT_EQ(plan.turn({0, 0}).api_time, 2s);
    EXPECT_EQ(plan.turn({0, 1}).delay, 7s);
    EXPECT_EQ(plan.turn({0, 1}).api_time, 4s);
  }
}

TEST(Codex, DroppedReasoningRollbackAndCompactionEachKeepTheirOwnPart) {
  CodexLog log{0, "p"};
  log.user(1).usage(2, 6410).user(3).usage(4, 12800).usage(5, 19200);
  log.user(6).usage(7, 16000);
  log.line(8, "event_msg", R"("type":"thread_rolled_back","num_turns":2)").user(9).usage(10, 32000);
  log.line(11, "compacted", R"("message":"")").usage(12, 40000);
  EXPECT_EQ(hit_blocks(only_plan(compile_text(log.text)), 0), (Counts{0, 100, 200, 200, 100, 100}));
}

TEST(Codex, AForksCopiesCountOnceEvenWithoutTheParentsLog) {
  const auto fork = [](int t, const std::string& id, int in) {
    return CodexLog{t, id, R"(,"forked_from_id":"p")"}
        .usage(t, 6400)
        .user(t + 1)
        .usage(t + 2, in)
        .text;
  };
  NamedFiles files{{"a.jsonl", fork(50, "a", 7000)}, {"b.jsonl", fork(90, "b", 8000)}};
  EXPECT_EQ(turn_inputs(only_plan(compile_files(files)), 0), (Counts{6400, 7000, 8000}));
  files.emplace_back("p.jsonl", CodexLog{0, "p"}.user(1).usage(2, 6400).text);
  const Plan plan = only_plan(compile_files(files));
  EXPECT_EQ(hit_blocks(plan, 0), (Counts{0, 100, 100}));
  EXPECT_EQ(plan.turn({0, 1}).start, 50s);
}

TEST(Codex, SubagentsWithEqualCountsAreNotCopiesOfEachOther) {
  CodexLog parent{0, "p"};
  parent.user(1).usage(2, 6400).item(4, "function_call_output").usage(5, 7000);
  parent.item(30, "function_call_output").usage(31, 8000);
  const Plan plan = only_plan(compile_files(
      {{"p.jsonl", parent.text},
       {"a.jsonl", CodexLog{3, "a", spawned_by("p")}.user(4).usage(20, 3200).text},
       {"b.jsonl", CodexLog{3, "b", spawned_by("p")}.user(4).usage(19, 3200).text},
       {"c.jsonl",
        CodexLog{3, "c", spawned_by("p")}.usage(3, 6400).user(4).usage(18, 6500).text}}));
  EXPECT_EQ(edges(plan), (Edges{"0:0 spawns 1, 0:2 joins", "0:0 spawns 2, 0:2 joins",
                                "0:0 spawns 3, 0:2 joins"}));
  EXPECT_EQ(turn_inputs(plan, 3), Counts{6500});
  EXPECT_EQ(hit_blocks(plan, 3), Counts{100});
}

TEST(Codex, AReviewBelongsToTheThreadThatAskedForOne) {
  CodexLog parent{0, "p"};
  parent.user(1).usage(2, 6400).line(60, "event_msg", R"("type":"entered_review_mode")");
  const std::string review =
      CodexLog{60, "r", R"(,"source":{"subagent":"review"})"}.usage(70, 3200).text;
  EXPECT_EQ(edges(only_plan(compile_files({{"p.jsonl", parent.text}, {"r.jsonl", review}}))),
            Edges{"0:0 spawns 1"});
}

TEST(Codex, ThreadsThatAreEachOthersParentLoseNothing) {
  const Plan plan =
      only_plan(compile_files({{"a.jsonl", CodexLog{0, "a", spawned_by("b")}.usage(1, 640).text},
                               {"b.jsonl", CodexLog{5, "b", spawned_by("a")}.usage(6, 700).text}}));
  EXPECT_EQ(plan.turn_count(), 2U);
}

TEST(Codex, AUsageRecordAndItsEventAreOneRequest) {
  CodexLog log{0, "p"};
  log.user(1).line(2, "token_usage_record", R"("response_id":"r","usage":{"input_tokens":640})");
  EXPECT_EQ(turn_inputs(only_plan(compile_text(log.text)), 0), Counts{640});
  EXPECT_EQ(turn_inputs(only_plan(compile_text(log.usage(2, 640).text)), 0), Counts{640});
}

std::string gemini_user(int t) {
  return fmt::format(
      R"({{"id":"u{}","timestamp":"{}","type":"user","content":[{{"text":"go on"}}]}})", t,
      date_at(t));
}

std::string gemini_reply(int t, int in, int tools_done = 0) {
  return fmt::format(
      R"({{"id":"g{}","timestamp":"{}","type":"gemini","model":"gemini-2.5-pro",)"
      R"("tokens":{{"input":{},"output":10,"thoughts":5}},"toolCalls":[{{"timestamp":"{}"}}]}})",
      t, date_at(t), in, date_at(tools_done));
}

std::string gemini_journal(const std::string& header, const std::vector<std::string>& records) {
  std::string text = R"({"projectHash":"h",)" + header + "}\n";
  for (const std::string& record : records) text += record + '\n';
  return text;
}

TEST(Gemini, ADocumentAndAJournalGiveOneTrace) {
  const Compiled document = compile_text(fmt::format(
      "{{\r\n\"sessionId\": \"s\",\n\"projectHash\": \"h\",\n\"messages\": [{},\n{},\n{}]\n}}\n",
      gemini_user(1), gemini_reply(3, 6400, 10), gemini_reply(12, 7000)));
  const Compiled journal = compile_text(gemini_journal(
      R"("sessionId":"s")", {gemini_user(1), gemini_reply(3, 0), R"({"$set":{"lastUpdated":""}})",
                             gemini_reply(3, 6400, 10), gemini_reply(12, 7000)}));
  EXPECT_EQ(journal.traces, document.traces);
  const Plan plan = only_plan(document);
  EXPECT_EQ(hit_blocks(plan, 0), (Counts{0, 100}));
  EXPECT_EQ(plan.turn({0, 1}).out, Tokens{15});
  EXPECT_EQ(plan.turn({0, 1}).delay, 7s);
}

TEST(Gemini, RewoundRequestsStillRanAndSubagentsFindTheirParentByFolder) {
  const std::string main = gemini_journal(
      R"("sessionId":"s")",
      {gemini_user(1), gemini_reply(2, 6400, 20), gemini_user(21), gemini_reply(22, 12800),
       R"({"$rewindTo":"u21"})", gemini_user(30), gemini_reply(31, 19200)});
  const std::string child = gemini_journal(R"("sessionId":"k","kind":"subagent")",
                                           {gemini_user(3), gemini_reply(19, 640)});
  const Plan plan = only_plan(compile_files({{"session.jsonl", main}, {"s/k.jsonl", child}}));
  EXPECT_EQ(hit_blocks(plan, 0), (Counts{0, 100, 100}));
  EXPECT_EQ(edges(plan), Edges{"0:0 spawns 1, 0:1 joins"});
}

}  // namespace
}  // namespace reprise::logs
