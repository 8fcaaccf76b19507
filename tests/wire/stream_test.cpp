// HTTP and server-sent events, whatever the API.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/random.hpp"
#include "replay/wire/answer.hpp"
#include "tests/wire/reading.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

struct SeenEvents final : SseParser::Listener {
  void on_event(std::string_view name, std::string_view data) override {
    seen.push_back(fmt::format("{}|{}", name, data));
  }
  void on_stray_line(std::string_view line) override { seen.push_back(fmt::format("?{}", line)); }
  std::vector<std::string> seen;
};

std::vector<std::string> events_of(const std::vector<std::string>& pieces) {
  SseParser parser;
  SeenEvents events;
  // Each piece is a copy that is gone before the next, as a read buffer is.
  for (const auto& piece : pieces) EXPECT_TRUE(parser.feed(std::string{piece}, events));
  return events.seen;
}

std::vector<std::string> cut_at_random(const std::string& bytes, Random& random) {
  std::vector<std::string> pieces;
  const std::uint64_t longest = 1 + random.below(40);
  for (std::size_t at = 0; at < bytes.size(); at += pieces.back().size()) {
    pieces.push_back(bytes.substr(at, 1 + random.below(longest)));
  }
  return pieces;
}

const std::string kTwoTokens = chat_text("a") + chat_text("€") + kChatFinish + kDone;

TEST(Sse, LinesEndInLfCrOrBoth) {
  EXPECT_THAT(events_of({"data: a\n\ndata: b\r\rdata: c\r\n\r\ndata: d\r", "\n\r", "\n"}),
              ElementsAre("|a", "|b", "|c", "|d"));
}

TEST(Sse, DataLinesAreJoinedAndLoseOneLeadingSpace) {
  EXPECT_THAT(events_of({"data:a\ndata\ndata:  b:c\n\ndata\n\n"}), ElementsAre("|a\n\n b:c", "|"));
}

TEST(Sse, CommentsIdsAndEventsWithoutDataAreSilent) {
  EXPECT_THAT(events_of({":\n: keep-alive\n\nid: 7\nretry: 5\nevent: x\n\ndata: a\n\n"}),
              ElementsAre("|a"));
}

TEST(Sse, ANameLastsForOneEvent) {
  EXPECT_THAT(events_of({"data: a\nevent: x\n\ndata: b\n\n"}), ElementsAre("x|a", "|b"));
}

TEST(Sse, OnlyTheFirstByteOrderMarkIsDropped) {
  EXPECT_THAT(events_of({"\xEF\xBB",
                         "\xBF"
                         "data: a\n\n\uFEFFdata: b\n\n"}),
              ElementsAre("|a", "?\uFEFFdata: b"));
}

TEST(Sse, AnEventWithoutItsBlankLineIsNotDispatched) {
  EXPECT_THAT(events_of({"data: a\n\ndata: b\n"}), ElementsAre("|a"));
}

TEST(Sse, AnySplitGivesTheSameEvents) {
  const std::vector<std::string> parts{"data:", "data: ", "data", "event: e", ":", "\n", "\n",
                                       "\n",    "\r",     "\r\n", "x",        "€", " ",  "\uFEFF"};
  std::size_t events = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Random random{seed};
    std::string stream;
    for (int i = 0; i < 80; ++i) stream += parts[random.below(parts.size())];
    const auto whole = events_of({stream});
    ASSERT_EQ(events_of(cut_at_random(stream, random)), whole) << "seed " << seed;
    events += whole.size();
  }
  EXPECT_GT(events, 1000U);
}

TEST(Http, EveryFramingGivesTheSameReplyHoweverItIsSplit) {
  const std::vector<std::string> framings{
      streamed(kTwoTokens),
      whole_reply("200 OK", kTwoTokens),
      "HTTP/1.0 200 OK\r\n\r\n" + kTwoTokens,
      "\r\nHTTP/1.1 200\nconnection: close\n\n\uFEFF" + kTwoTokens,
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" +
          streamed(kTwoTokens),
      kStreamHead + "00A;a=b;c=\"d e\"\r\n" + kTwoTokens.substr(0, 10) + "\r\n" +
          http_chunk(kTwoTokens.substr(10)) + "0;z\r\nX-Trailer: 1\r\n\r\n"};
  Random random{1};
  for (const auto& bytes : framings) {
    for (int round = 0; round < 40; ++round) {
      Reads reads;
      for (auto& piece : cut_at_random(bytes, random)) reads.emplace_back(0s, std::move(piece));
      const Reply reply = read_over_time(reads);
      ASSERT_EQ(gist(reply), "ok 2 ?/?/?/?") << bytes;
      ASSERT_EQ(reply.bytes_received, std::ssize(bytes));
    }
  }
}

TEST(Http, AnEmptyChunkedBodyMayComeByteByByte) {
  Reads reads;
  for (const char byte : streamed("")) reads.emplace_back(0s, std::string{byte});
  EXPECT_EQ(read_over_time(reads).failure.type, "unfinished_stream");
}

TEST(Http, AConnectionIsReusableOnlyAfterACleanKeepAliveReply) {
  const auto reusable = [](const std::string& bytes) {
    Reply reply;
    ReplyReader reader{kChatApi, reply};
    reader.feed(bytes, Time{});
    EXPECT_TRUE(reader.done());
    return reader.reusable();
  };
  EXPECT_TRUE(reusable(streamed(kTwoTokens)));
  EXPECT_TRUE(reusable(whole_reply("503 Busy", "")));
  EXPECT_FALSE(reusable(whole_reply("200 OK\r\nConnection: close", kTwoTokens)));
  EXPECT_FALSE(reusable(streamed(kTwoTokens) + "surplus"));
}

TEST(Http, EachBrokenReplyHasItsOwnCauseAndTheServersWords) {
  const std::string two = chat_text("a") + chat_text("b");
  const std::string page = "<html>\n<h1>502 Bad\x1b Gateway</h1>\n</html>";
  const std::vector<std::array<std::string, 3>> cases{
      {"", "connection_closed", "without answering"},
      {kStreamHead + http_chunk(two), "connection_closed", "mid-reply"},
      {kStreamHead + http_chunk(two + kChatFinish), "connection_closed", "mid-reply"},
      {streamed(two), "unfinished_stream", "before its final event"},
      {"HTTP/1.1 200 OK\r\n\r\n" + two + "data: {\"cho", "unfinished_stream", "{\"cho"},
      {streamed(kDone), "no_content", "without any generated text"},
      {"HTTP/1.1 204 No Content\r\n\r\n", "unfinished_stream", "ended"},
      {streamed(two + sse("{\"choices\":[}") + kDone), "bad_event", "choices"},
      {streamed(two + "data: {}\ndata: {}\n\n" + kDone), "bad_event", "{} {}"},
      {"SSH-2.0-OpenSSH_9.2\r\n", "bad_http", "SSH-2.0"},
      {"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n", "bad_http", "Content-Length"},
      {kStreamHead + "xyz\r\n\r\n", "bad_http", "chunk"},
      {whole_reply("502 Bad Gateway", page), "http_error", "502 Bad Gateway"},
      {whole_reply("503 Service Unavailable", ""), "http_error", "Service Unavailable"},
      {"HTTP/1.1 413 Big\r\nContent-Length: 99\r\n\r\ntoo large", "http_error", "too large"},
      {whole_reply("500 x", sse(R"({"error":"no \"GPU\""})")), "http_error", "no \"GPU\""},
      {whole_reply("200 OK", "<html><p>Sign in</p></html>"), "unexpected_body", "Sign in"},
      {whole_reply("200 OK", "all good"), "unexpected_body", "all good"},
      {whole_reply("200 OK", R"({"status":"up"})"), "unexpected_body", "status"},
      {whole_reply("200 OK", R"({"error":{"message":"no quota"}})"), "stream_error", "no quota"},
      {whole_reply("200 OK", R"({"choices":[{"message":{"content":"a"}}]})"), "not_streamed",
       "one"},
      {whole_reply("200 OK\r\nContent-Encoding: gzip", "\x1f\x8b"), "compressed_reply", "gzip"},
      {whole_reply("308 x\r\nLocation: https://b/v1?key=k", ""), "redirect", "https://b/v1;"}};
  for (const auto& [bytes, type, words] : cases) {
    const Reply reply = read_at_once(bytes);
    EXPECT_EQ(reply.outcome, type == "no_content" ? Outcome::empty : Outcome::failed) << bytes;
    EXPECT_EQ(reply.failure.type, type) << bytes;
    EXPECT_THAT(reply.failure.message, HasSubstr(words));
  }
}

TEST(Http, AStreamThatHasSaidItsLastIsCompleteWithoutTheEndOfItsBody) {
  const Reply reply = read_over_time({{1s, kStreamHead + http_chunk(kTwoTokens)}, {9s, ""}});
  EXPECT_EQ(reply.outcome, Outcome::ok);
  EXPECT_EQ(reply.end, Time{1s});
}

TEST(Http, ARefusalNeedsNoEndOfItsBody) {
  Reply reply;
  ReplyReader reader{kChatApi, reply};
  reader.feed("HTTP/1.1 500 Oops\r\n\r\nno GPU", Time{1s});
  EXPECT_EQ(reader.concluded(), Time{1s});
  reader.interrupt("request_timeout", "", Time{3s});
  EXPECT_EQ(reply.failure, (Failure{500, "http_error", "no GPU"}));
}

TEST(Limits, AMegabyteEventIsRead) {
  EXPECT_EQ(gist(read_at_once(streamed(chat_text(std::string(1 << 20, 'x')) + kDone))),
            "ok 1 ?/?/?/?");
}

TEST(Limits, WhatNeverEndsHitsALimitThatIsNamed) {
  const std::string open = "HTTP/1.1 200 OK\r\n\r\n";
  const std::string filler(1 << 16, 'x');
  const std::vector<std::array<std::string, 3>> cases{
      {open + "data: ", filler, "limit of 8 MiB"},
      {open, "data: " + filler + "\n", "limit of 8 MiB"},
      {open + "{\"a\":\"", filler, "limit of 8 MiB"},
      {"HTTP/1.1 200 OK\r\nA: ", filler, "limit of 64 KiB"},
      {"", "HTTP/1.1 102 " + filler.substr(0, 999) + "\r\n\r\n", "limit of 64 KiB"},
      {kStreamHead + "1;", filler, "limit of 64 KiB"}};
  for (const auto& [start, repeated, limit] : cases) {
    Reply reply;
    ReplyReader reader{kChatApi, reply};
    reader.feed(start, Time{});
    for (int i = 0; i < 200 && !reader.done(); ++i) reader.feed(repeated, Time{});
    EXPECT_THAT(reply.failure.message, HasSubstr(limit)) << start;
  }
}

TEST(Limits, AReplyOfEndlessSmallEventsIsCutOff) {
  for (const bool by_bytes : {false, true}) {
    Reply reply;
    ReplyReader reader{kChatApi, reply};
    reader.feed("HTTP/1.1 200 OK\r\n\r\n" + chat_text("a"), Time{});
    // As if it had gone on for long.
    if (by_bytes) reply.bytes_received = kMaxReplyBytes - 1;
    if (!by_bytes) reply.gaps_us.resize(kMaxContentEvents - 1);
    reader.feed(chat_text("a"), Time{});
    EXPECT_TRUE(reader.done());
    EXPECT_EQ(reply.failure.type, "reply_too_long");
  }
}

TEST(Timing, OnlyContentIsTimedAndAtTheReadThatCompletesIt) {
  const std::string first = chat_text("four tokens at once");
  const Reply reply = read_over_time({
      {1ms, "HTTP/1.1 200 OK\r\n\r\n" + chat_delta(R"("role":"assistant","content":"")")},
      {9ms, ": keep-alive\n\nevent: ping\ndata: 12:00\n\n" + first.substr(0, first.size() - 1)},
      {500ms, "\n"},
      {540ms, chat_text("b") + chat_text("c")},
      {550ms, chat_text("") + chat_delta(R"("content":null,"tool_calls":[])")},
      {560ms, kChatFinish + sse(R"({"choices":[],"usage":{"completion_tokens":6}})") + kDone},
      {570ms, ": bye\n"},
  });
  EXPECT_EQ(gist(reply), "ok 3 ?/6/?/?");
  EXPECT_EQ(reply.headers, Time{1ms});
  EXPECT_EQ(reply.first_token, Time{500ms});
  EXPECT_THAT(reply.gaps_us, ElementsAre(40'000, 0));
  EXPECT_EQ(reply.last_token, Time{540ms});
  EXPECT_EQ(reply.last_event, Time{560ms});
  EXPECT_EQ(reply.end, Time{570ms});
}

TEST(Timing, GapsAddUpWithoutDrift) {
  Reads reads{{0ns, "HTTP/1.1 200 OK\r\n\r\n"}};
  for (int i = 0; i <= 100; ++i) reads.emplace_back(i * 1400ns, chat_text("a"));
  std::uint32_t sum = 0;
  for (const std::uint32_t gap : read_over_time(reads).gaps_us) sum += gap;
  EXPECT_EQ(sum, 140U);
}

TEST(Timing, ReasoningStartsTheClockAndTheAnswerIsTimedApart) {
  for (const std::string field : {"reasoning", "reasoning_content"}) {
    const std::string thought = chat_delta("\"" + field + R"(":"hm","content":"")");
    Reads reads{{1s, "HTTP/1.1 200 OK\r\n\r\n" + thought}, {2s, thought}, {4s, kDone}};
    EXPECT_EQ(gist(read_over_time(reads)), "ok 2 ?/?/?/?");
    EXPECT_EQ(read_over_time(reads).first_answer, std::nullopt);
    reads.insert(reads.end() - 1, {3s, chat_delta("\"" + field + R"(":"hm","content":"so")")});
    const Reply reply = read_over_time(reads);
    EXPECT_EQ(content_events(reply), 3U);
    EXPECT_EQ(reply.first_token, Time{1s});
    EXPECT_EQ(reply.first_answer, Time{3s});
  }
}

TEST(EventShape, MatchesOnlyWhatDiffersInTextOrInFieldsThatMeanNothing) {
  const auto event = [](std::string_view number, std::string_view text, std::string_view padding) {
    return fmt::format(R"({{"sequence_number":{},"delta":"{}","obfuscation":"{}"}})", number, text,
                       padding);
  };
  const std::string learnt = event("9", "a", "xy");
  const JsonView json = JsonView::parse(learnt);
  EventShape shape;
  shape.learn("e", learnt, json, json["delta"]);
  EXPECT_TRUE(shape.matches("e", event("10", R"(say \"hi\" \\)", "")));
  EXPECT_FALSE(shape.matches("error", learnt));
  EXPECT_FALSE(shape.matches("e", event("10", "", "z")));
  EXPECT_FALSE(shape.matches("e", event("10", R"(a","error":"b)", "z")));
  EXPECT_FALSE(shape.matches("e", event("10", "a\\", "z")));
  EXPECT_FALSE(shape.matches("e", event(R"(1,"error":2)", "a", "z")));
  EXPECT_FALSE(shape.matches("e", learnt + "{}"));
}

}  // namespace
}  // namespace reprise
