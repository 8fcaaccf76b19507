#include <set>

#include "tests/traces/logs/compiled.hpp"

namespace reprise::logs {
namespace {

TEST(Mooncake, RowsShareOneClockAndOneSpaceOfIds) {
  const Compiled rows = compile_text(
      R"({"timestamp": 1500, "input_length": 1100, "output_length": 7, "hash_ids": [40, 41, 42]}
         {"timestamp": 3000, "input_length": 1024, "output_length": 1, "hash_ids": [40, 90]})");
  ASSERT_EQ(rows.traces.size(), 2U);
  EXPECT_EQ(rows.traces[0].block_size, Tokens{512});
  EXPECT_NE(rows.traces[0].shared_scope, "");
  EXPECT_EQ(rows.traces[0].shared_scope, rows.traces[1].shared_scope);
  EXPECT_EQ(rows.request(0, 0).t, 1.5);
  EXPECT_EQ(rows.request(1, 0).t, 3);
  EXPECT_EQ(rows.request(0, 0).ids, (BlockIds{0, 1, 2}));
  EXPECT_EQ(rows.request(1, 0).ids, (BlockIds{0, 3}));
}

TEST(Mooncake, FilesShareNothing) {
  const std::string row = R"({"timestamp":0,"input_length":9,"output_length":1,"hash_ids":[1]})";
  const Compiled rows = compile_files({{"a.jsonl", row}, {"b.jsonl", row}});
  EXPECT_NE(rows.traces.at(0).shared_scope, rows.traces.at(1).shared_scope);
}

TEST(Mooncake, AnotherBlockSizeShowsInTheRowsAndADateIsRemoved) {
  const Compiled rows = compile_text(
      R"({"timestamp":1767225600000,"input_length":200,"output_length":1,"hash_ids":[1,2,3,4]}
         {"timestamp":1767225600250,"input_length":128,"output_length":1,"hash_ids":[1,2]})");
  EXPECT_EQ(rows.traces.at(0).block_size, Tokens{64});
  EXPECT_EQ(rows.request(0, 0).t, 0);
  EXPECT_EQ(rows.request(1, 0).t, 0.25);
}

TEST(Mooncake, UnusableRowsAreCounted) {
  const Compiled rows = compile_text(
      R"({"timestamp":0,"input_length":600,"output_length":1,"hash_ids":[1,2]}
         {"timestamp":1,"input_length":600,"output_length":1,"hash_ids":[1,2,3,4,5]}
         {"input_length":600,"output_length":1,"hash_ids":[1,2]}
         {"timestamp":2,"input_length":-5,"output_length":1,"hash_ids":[]}
         {"timestamp":3,"input_len)");
  EXPECT_EQ(rows.traces.size(), 2U);
  EXPECT_EQ(rows.request(1, 0).ids.size(), Blocks{2});
  for (const char* cause : {"does not fit", "timestamp", "output length", "cut last"}) {
    EXPECT_EQ(rows.counted(cause), 1U) << cause;
  }
}

TEST(Bailian, ParentsMakeSessionsAndAnIdAfterAnotherPrefixIsAnotherBlock) {
  const Compiled rows = compile_text(
      R"({"chat_id":0,"parent_chat_id":-1,"timestamp":0.5,"input_length":32,"output_length":4,"hash_ids":[1,2]}
         {"chat_id":1,"parent_chat_id":-1,"timestamp":0.75,"input_length":32,"output_length":4,"hash_ids":[3,2]}
         {"chat_id":2,"parent_chat_id":0.0,"timestamp":9.25,"input_length":40,"output_length":4,"hash_ids":[1.0,2,5]})");
  ASSERT_EQ(rows.traces.size(), 2U);
  EXPECT_EQ(rows.traces[0].block_size, Tokens{16});
  EXPECT_EQ(rows.request(0, 1).t, 9.25);
  EXPECT_EQ(rows.request(0, 1).ids, (BlockIds{0, 1, 4}));
  EXPECT_EQ(rows.request(1, 0).ids, (BlockIds{2, 3}));
}

TEST(Mooncake, ThePublishedConversationTraceHasItsKnownReuse) {
  SKIP_WITHOUT_SHARED_DATA();
  const Compiled rows = compile_path(kSharedData / "logs/mooncake/conversation_trace.jsonl");
  ASSERT_EQ(rows.traces.size(), 3000U);
  std::set<BlockId> seen;
  double total = 0;
  double reused = 0;
  for (std::size_t row = 0; row < rows.traces.size(); ++row) {
    const Request& request = rows.request(row, 0);
    std::int64_t hits = 0;
    for (const BlockIds::Run run : request.ids.runs()) {
      for (BlockId id = run.first; id < run.first + run.count; ++id)
        hits += !seen.insert(id).second;
    }
    total += static_cast<double>(request.in.n);
    reused += static_cast<double>(std::min(hits * 512, request.in.n));
  }
  EXPECT_NEAR(reused / total, 0.320, 0.0005);
}

TEST(Mooncake, ARowShorterThanABlockSaysNothingOfTheDialect) {
  const std::string two =
      R"({"session_id":"a","timestamp":0,"input_length":400,"output_length":100,"hash_ids":[1]}
         {"session_id":"a","timestamp":1,"input_length":900,"output_length":100,"hash_ids":[2,3]}
      )";
  const std::string third =
      R"({"session_id":"a","timestamp":2,"input_length":1400,"output_length":1,"hash_ids":[2,4,5]})";
  EXPECT_EQ(compile_text(two).request(0, 1).in, Tokens{1400});
  EXPECT_EQ(compile_text(two + third).request(0, 1).in, Tokens{900});
}

}  // namespace
}  // namespace reprise::logs
