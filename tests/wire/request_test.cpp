// URLs, headers, bodies and time limits.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "replay/wire/headers.hpp"
#include "replay/wire/layout.hpp"
#include "replay/wire/timeouts.hpp"
#include "tests/support/bodies.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

Url chat_url(std::string_view typed) { return parse_url(typed, kChatApi.path); }

Json body_for(const Api& api, BodyOptions options = {}) {
  options.model = "m\"1";
  options.max_output = Tokens{7};
  Body body = two_message_body();
  api.lay_out(body, options);
  return Json::parse(body.text());
}

TEST(Url, ABasePathIsKeptAndNothingIsDoubled) {
  for (const std::string base : {"", "/a/b", "/av1"}) {
    for (const char* end :
         {"", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1/chat/completions/"}) {
      const Url url = chat_url("http://h:8000" + base + end);
      EXPECT_EQ(url.endpoint(), "http://h:8000" + base + "/v1/chat/completions");
      EXPECT_EQ(url.root(), "http://h:8000" + base);
    }
  }
}

TEST(Url, TheEndpointMayBeAnyPathOrNone) {
  EXPECT_EQ(parse_url("h/v1", "chat/completions").target, "/v1/chat/completions");
  EXPECT_EQ(parse_url("h/v1", "chat/completions").root(), "http://h");
  EXPECT_EQ(parse_url("h/a", "/generate/").target, "/a/generate/");
  EXPECT_EQ(parse_url("h/a?x=1", "/b?y=2").target, "/a/b?y=2&x=1");
  EXPECT_EQ(parse_url("h/a", "").target, "/a");
  EXPECT_EQ(parse_url("h", "").target, "/");
}

TEST(Url, SchemeAndPortHaveDefaults) {
  EXPECT_EQ(chat_url(" localhost:8000\r\n").root(), "http://localhost:8000");
  const Url secure = chat_url("HTTPS://example.com");
  EXPECT_TRUE(secure.tls);
  EXPECT_EQ(secure.port, "443");
  EXPECT_EQ(secure.authority, "example.com");
}

TEST(Url, AnIpv6AddressKeepsItsBracketsOnlyInTheAuthority) {
  const Url url = chat_url("[::1]:81");
  EXPECT_EQ(url.host, "::1");
  EXPECT_EQ(url.authority, "[::1]:81");
  EXPECT_EQ(chat_url("http://[fe80::1%25eth0]").host, "fe80::1%eth0");
}

TEST(Url, CredentialsAndQueriesAreSentButNeverShown) {
  const Url url = chat_url("http://al:p%40ss@h/?key=k#part");
  EXPECT_EQ(url.authorization, "Basic YWw6cEBzcw==");
  EXPECT_EQ(url.target, "/v1/chat/completions?key=k");
  EXPECT_EQ(url.endpoint(), "http://h/v1/chat/completions");
}

TEST(Url, ABadOneIsRefusedWithoutItsPassword) {
  for (const char* typed :
       {"", "http://", "ftp://al:hunter2@h", "al:hunter2@h:99999", "h:0", "http://al:hunter2/x@h",
        "http://al:12/hunter2@h", "http://al:12#hunter2@h", "::1:8000", "http://h/a b",
        "http://h/a\r\nX: y", "http:/h"}) {
    EXPECT_THAT([&] { chat_url(typed); }, ThrowsMessage<InputError>(Not(HasSubstr("hunter2"))))
        << typed;
  }
  EXPECT_THROW(parse_url("h", "/a\r\nX: y"), InputError);
}

TEST(RequestHead, TheUsersHeadersReplaceOurs) {
  const RequestHead head{chat_url("al:pw@h:81"), kChatApi, {{"user-agent: me", "x-request-id: 1"}}};
  EXPECT_EQ(head.text("X-Request-ID: 2\r\nX-Correlation-ID: 3\r\n", 12),
            "POST /v1/chat/completions HTTP/1.1\r\nHost: h:81\r\nContent-Type: application/json\r\n"
            "Accept: text/event-stream\r\nAccept-Encoding: identity\r\nuser-agent: me\r\n"
            "x-request-id: 1\r\nAuthorization: Basic YWw6cHc=\r\nX-Correlation-ID: 3\r\n"
            "Content-Length: 12\r\n\r\n");
}

TEST(RequestHead, MessagesGetsItsVersionAndTheKeyInItsOwnHeader) {
  EXPECT_THAT(
      access_to(chat_url("al:pw@h"), kMessagesApi, {{"Authorization: Bearer k"}}).headers,
      ElementsAre("Authorization: Bearer k", "x-api-key: k", "anthropic-version: 2023-06-01"));
}

TEST(RequestHead, SecretsThatAServerQuotesAreMasked) {
  const RequestHead head{
      chat_url("al:hunter2@h?key=in-query"), kChatApi, {{"X-Key: Token sk-123"}}};
  EXPECT_EQ(head.without_secrets("bad sk-123, hunter2, YWw6aHVudGVyMg==, in-query and sk-123"),
            "bad ***, ***, ***, *** and ***");
}

TEST(Layout, ChatAsksForAnExactLengthAndForUsage) {
  Json body = body_for(kChatApi);
  EXPECT_EQ(body["messages"][0]["role"], "system");
  EXPECT_EQ(body["messages"][1]["role"], "user");
  body.erase("messages");
  EXPECT_EQ(to_text(body), R"({"model":"m\"1","stream":true,"max_completion_tokens":7,)"
                           R"("ignore_eos":true,"stream_options":{"include_usage":true}})");
  EXPECT_EQ(body_for(kChatApi, {.legacy_max_tokens = true})["max_tokens"], 7);
}

TEST(Layout, EveryApiSendsTheSameText) {
  const Json chat = body_for(kChatApi)["messages"];
  const std::string system = chat[0]["content"];
  const std::string user = chat[1]["content"];
  EXPECT_EQ(body_for(kCompletionsApi)["prompt"], system + user);
  EXPECT_EQ(body_for(kCompletionsApi, {.token_ids = true})["prompt"].get<std::vector<TokenId>>(),
            load_tokenizer("builtin")->encode(system + user));
  Json messages = body_for(kMessagesApi);
  EXPECT_EQ(messages["system"], system);
  EXPECT_EQ(messages["messages"], Json::array({chat[1]}));
  EXPECT_EQ(messages["max_tokens"], 7);
  Json responses = body_for(kResponsesApi);
  EXPECT_EQ(responses["input"][1]["content"], user);
  EXPECT_EQ(responses["max_output_tokens"], 7);
}

TEST(Layout, ExtraFieldsAddReplaceAndRemove) {
  Json body = body_for(kChatApi, {.extra_fields = R"({"model":"x","ignore_eos":null,"a":{"b":[1]},)"
                                                  R"("stream_options":{"c":true}})"});
  body.erase("messages");
  EXPECT_EQ(to_text(body), R"({"model":"x","stream":true,"max_completion_tokens":7,)"
                           R"("stream_options":{"c":true,"include_usage":true},"a":{"b":[1]}})");
}

TEST(Layout, NoExtraFieldReplacesThePrompt) {
  EXPECT_THROW(body_for(kChatApi, {.extra_fields = R"({"messages":[]})"}), InputError);
}

TEST(FindApi, ListsTheNamesWhenGivenAnother) {
  EXPECT_EQ(&find_api("responses"), &kResponsesApi);
  EXPECT_THAT([] { find_api("embeddings"); }, ThrowsMessage<InputError>(HasSubstr("chat, comp")));
}

TEST(Timeouts, EachLimitRunsFromItsOwnMoment) {
  const Timeouts timeouts{.connect = 10s, .idle = 5s, .total = 60s};
  const auto next = [&](const RequestClock& clock) {
    const Deadline deadline = next_deadline(timeouts, clock);
    return std::pair{deadline.at.time_since_epoch() / 1s, deadline.limit};
  };
  RequestClock clock{.start = Time{1s}, .last_byte = Time{1s}, .connecting_since = Time{1s}};
  EXPECT_EQ(next(clock), std::pair(11L, Limit::connect));
  clock.connect_share = 0.5;  // The first of two addresses.
  EXPECT_EQ(next(clock), std::pair(6L, Limit::connect));
  clock.connecting_since.reset();
  clock.last_byte = Time{20s};  // It stalls after the headers.
  EXPECT_EQ(next(clock), std::pair(25L, Limit::idle));
  clock.last_byte = Time{58s};  // Or it trickles on.
  EXPECT_EQ(next(clock), std::pair(61L, Limit::total));
  clock.concluded = Time{58s};  // Or it says its last and leaves the body open.
  EXPECT_EQ(next(clock), std::pair(60L, Limit::linger));
}

TEST(Timeouts, AFailureNamesItsLimit) {
  const Timeouts timeouts{.connect = 10s, .idle = 500ms, .total = 60s};
  EXPECT_EQ(timeout_failure(timeouts, Limit::idle),
            (Failure{0, "idle_timeout", "no byte moved for 0.5 s (--idle-timeout)"}));
  EXPECT_EQ(timeout_failure(timeouts, Limit::connect).type, "connect_timeout");
  EXPECT_THAT(timeout_failure(timeouts, Limit::total).message,
              AllOf(HasSubstr("60 s"), HasSubstr("--request-timeout-seconds")));
}

TEST(Resend, HappensOnceAndOnlyOnAReusedConnectionWithoutAByteOfReply) {
  const Reply first{.reused_connection = true};
  EXPECT_TRUE(may_resend(first));
  EXPECT_FALSE(may_resend(Reply{}));
  EXPECT_FALSE(may_resend({.bytes_received = 1, .reused_connection = true}));
  EXPECT_FALSE(may_resend(reply_for_resend(first, Time{})));
}

TEST(Resend, RestartsTheClockUnlessTheServerSatOnTheRequest) {
  const Reply first{.start = Time{1s}, .uploaded = Time{1s}, .reused_connection = true};
  EXPECT_EQ(reply_for_resend(first, Time{1002ms}).start, Time{1002ms});
  EXPECT_EQ(reply_for_resend(first, Time{9s}).start, Time{1s});
  EXPECT_EQ(reply_for_resend(first, Time{9s}).uploaded, std::nullopt);
}

}  // namespace
}  // namespace reprise
