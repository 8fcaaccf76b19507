#include "replay/net/client.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <latch>

#include "base/error.hpp"
#include "replay/net/connection.hpp"
#include "tests/net/scripted_server.hpp"
#include "tests/support/bodies.hpp"
#include "tests/support/files.hpp"
#include "tests/support/replies.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

const std::string kGoodReply = streamed(chat_text("a") + chat_text("b") + kChatFinish + kDone);

void answer_all(Peer& peer) {
  while (peer.read_request()) peer.write(kGoodReply);
}

// More than the kernel buffers for a peer that does not read.
std::string large_upload() {
  std::string text;
  for (int i = 0; i < 3000; ++i) text.append(std::to_string(i)).append(4000, 'x');
  return text;
}

struct Caller {
  explicit Caller(const std::vector<std::string>& urls, Target target = {}) {
    for (const auto& url : urls) target.urls.push_back(parse_url(url, kChatApi.path));
    target.api = &kChatApi;
    client.emplace(loop, target);
  }

  void send(const std::string& text = "{}", std::size_t url = 0) {
    Body body = two_message_body();
    body.add(text);
    ++in_flight;
    client->send({url, "X-Request-ID: 7\r\n", std::move(body),
                  [this](Reply reply) {
                    replies.push_back(std::move(reply));
                    if (--in_flight == 0) loop.stop();
                  },
                  batch_until});
  }

  Reply ask(const std::string& text = "{}", std::size_t url = 0) {
    send(text, url);
    loop.run();
    return replies.back();
  }

  IoContext loop{std::chrono::steady_clock::now()};
  std::optional<Client> client;
  std::vector<Reply> replies;
  int in_flight = 0;
  std::optional<Tokens> batch_until;
};

TEST(Client, SendsTheRequestAndTimesEachStepInOrder) {
  const ScriptedServer server{[](Peer& peer) {
    peer.read_request();
    EXPECT_THAT(peer.request, StartsWith("POST /a/v1/chat/completions HTTP/1.1\r\n"));
    EXPECT_THAT(peer.request, EndsWith("X-Request-ID: 7\r\nContent-Length: 2\r\n\r\n{}"));
    peer.write(kGoodReply);
  }};
  const Reply reply = Caller{{server.url() + "/a"}}.ask();
  EXPECT_EQ(reply.outcome, Outcome::ok);
  EXPECT_LT(reply.start, reply.connected);
  EXPECT_LT(reply.connected, reply.uploaded);
  EXPECT_LE(reply.uploaded, reply.headers);
  EXPECT_LE(reply.headers, reply.first_token);
  EXPECT_LE(reply.last_token, reply.end);
  EXPECT_EQ(reply.bytes_received, std::ssize(kGoodReply));
}

TEST(Client, ReusesAConnectionForItsOwnUrlOnly) {
  const ScriptedServer first{answer_all};
  const ScriptedServer second{answer_all};
  Caller caller{{first.url(), second.url()}};
  caller.ask();
  EXPECT_FALSE(caller.ask("{}", 1).reused_connection);
  const Reply again = caller.ask();
  EXPECT_TRUE(again.reused_connection);
  EXPECT_EQ(again.connected, std::nullopt);
  EXPECT_EQ(first.connections, 1);
}

TEST(Client, HasNoLimitOfItsOwnOnOpenRequests) {
  constexpr int kRequests = 300;
  std::latch all_open{kRequests};
  const ScriptedServer server{[&](Peer& peer) {
    peer.read_request();
    all_open.arrive_and_wait();
    peer.write(kGoodReply);
  }};
  Caller caller{{server.url()}};
  for (int i = 0; i < kRequests; ++i) caller.send();
  caller.loop.run();
  EXPECT_EQ(std::ranges::count(caller.replies, Outcome::ok, &Reply::outcome), kRequests);
}

TEST(Client, NoticesThatTheServerClosedAnIdleConnection) {
  std::latch answered{1};
  std::latch closed{1};
  const ScriptedServer server{[&](Peer& peer) {
    if (peer.number > 0) return answer_all(peer);
    peer.read_request();
    peer.write(kGoodReply);
    answered.wait();
    peer.close_for_writing();
    EXPECT_FALSE(peer.read_more());
    closed.count_down();
  }};
  Caller caller{{server.url()}};
  caller.ask();
  answered.count_down();
  const std::jthread waiter{[&] {
    closed.wait();
    caller.loop.stop();
  }};
  caller.loop.run();
  const Reply reply = caller.ask();
  EXPECT_EQ(reply.outcome, Outcome::ok);
  EXPECT_FALSE(reply.resent);
}

TEST(Client, ResendsInFullWhenAReusedConnectionClosesAsTheRequestArrives) {
  const std::string upload = large_upload();
  const ScriptedServer server{[&](Peer& peer) {
    peer.read_request();
    EXPECT_TRUE(peer.request.ends_with(peer.number == 0 ? "{}" : "\r\n\r\n" + upload));
    peer.write(kGoodReply);
    peer.read_head();
  }};
  Caller caller{{server.url()}};
  caller.ask();
  const Reply reply = caller.ask(upload);
  EXPECT_EQ(reply.outcome, Outcome::ok);
  EXPECT_TRUE(reply.resent);
  EXPECT_LT(reply.bytes_sent, std::ssize(upload) + 300);
}

TEST(Client, ResendsNeitherTwiceNorAfterAByteOfReply) {
  for (const std::string partial : {"", "HTTP/1.1 2"}) {
    const ScriptedServer server{[&](Peer& peer) {
      peer.read_request();
      if (peer.number > 0) return;
      peer.write(kGoodReply);
      peer.read_request();
      peer.write(partial);
    }};
    Caller caller{{server.url()}};
    caller.ask();
    EXPECT_EQ(caller.ask().failure.type, "connection_closed");
    EXPECT_EQ(server.connections, partial.empty() ? 2 : 1);
  }
}

TEST(Client, ReadsARefusalThatComesBeforeTheUploadEnds) {
  const TestCertificate certificate{"DNS:localhost"};
  for (SSL_CTX* tls : {static_cast<SSL_CTX*>(nullptr), certificate.context.get()}) {
    const ScriptedServer server{[](Peer& peer) {
                                  peer.read_head();
                                  peer.write(whole_reply("413 Too Large", "at most 1 MB"));
                                },
                                tls};
    Caller caller{{(tls ? "https://" : "") + server.url()}, {.access = {.insecure = true}}};
    const Reply reply = caller.ask(large_upload());
    EXPECT_EQ(reply.failure, (Failure{413, "http_error", "at most 1 MB"})) << reply.failure.message;
    EXPECT_EQ(reply.uploaded, std::nullopt);
  }
}

TEST(Client, TellsAResetFromARefusedConnection) {
  std::optional<ScriptedServer> server{[](Peer& peer) {
    peer.read_request();
    peer.reset_on_close();
  }};
  Caller caller{{server->url()}};
  EXPECT_EQ(caller.ask().failure.type, "connection_reset");
  server.reset();
  EXPECT_EQ(caller.ask().failure.type, "connection_refused");
}

TEST(Client, GivesUpOnASilentServerAtTheLimitThatApplies) {
  const ScriptedServer server{[](Peer& peer) {
    while (peer.read_more()) {
    }
  }};
  const auto cause = [&](const std::string& scheme, const Timeouts& timeouts) {
    const Target target{.access = {.insecure = true}, .timeouts = timeouts};
    return Caller{{scheme + server.url()}, target}.ask().failure.type;
  };
  EXPECT_EQ(cause("https://", {.connect = 1ms}), "connect_timeout");
  EXPECT_EQ(cause("http://", {.idle = 1ms}), "idle_timeout");
  EXPECT_EQ(cause("http://", {.total = 1ms}), "request_timeout");
}

TEST(Client, CancelsEachRequestOnceWithWhatWasMeasured) {
  std::latch first_token_sent{1};
  const ScriptedServer hanging{[&](Peer& peer) {
    peer.read_request();
    peer.write(kStreamHead + http_chunk(chat_text("a")));
    first_token_sent.count_down();
    peer.read_more();
  }};
  const ScriptedServer later{[&](Peer& peer) {
    first_token_sent.wait();
    answer_all(peer);
  }};
  Caller caller{{hanging.url(), later.url()}};
  caller.send();
  caller.client->send({1, "", two_message_body(), [&](const Reply&) {
                         caller.send();
                         caller.client->cancel_all();
                         EXPECT_TRUE(caller.replies.empty());
                       }});
  caller.loop.run();
  ASSERT_EQ(std::ranges::count(caller.replies, Outcome::cancelled, &Reply::outcome), 2);
  EXPECT_TRUE(caller.replies[0].first_token);
  EXPECT_EQ(caller.replies[1].bytes_sent, 0);
}

TEST(Client, KeepsAKeyThatTheServerQuotesOutOfTheFailure) {
  const ScriptedServer server{[](Peer& peer) {
    peer.read_request();
    EXPECT_THAT(peer.request, HasSubstr("\r\nAuthorization: Bearer sk-dummy\r\n"));
    peer.write(whole_reply("401 Unauthorized", R"({"error":"wrong key sk-dummy"})"));
  }};
  Caller caller{{server.url()}, {.access = {{"Authorization: Bearer sk-dummy"}}}};
  EXPECT_EQ(caller.ask().failure, (Failure{401, "http_error", "wrong key ***"}));
}

TEST(Client, UsesNoProxy) {
  const ScriptedServer proxy{answer_all};
  const ScriptedServer server{answer_all};
  for (const char* name : {"http_proxy", "HTTP_PROXY"}) setenv(name, proxy.url().c_str(), 1);
  EXPECT_EQ(Caller{{server.url()}}.ask().outcome, Outcome::ok);
  for (const char* name : {"http_proxy", "HTTP_PROXY"}) unsetenv(name);
  EXPECT_EQ(proxy.connections, 0);
}

TEST(Client, ReachesAnIpv6Address) {
  const ScriptedServer server{answer_all, nullptr, "::1"};
  if (server.port.empty()) GTEST_SKIP() << "this machine has no IPv6 loopback";
  EXPECT_EQ(Caller{{"[::1]:" + server.port}}.ask().outcome, Outcome::ok);
}

TEST(Client, TriesEachAddressOfAHost) {
  // No host at all resolves to the loopback address of each family.
  for (const char* listening : {"127.0.0.1", "::1"}) {
    const ScriptedServer server{answer_all, nullptr, listening};
    if (server.port.empty()) continue;
    Url url = parse_url(server.url(), kChatApi.path);
    url.host.clear();
    IoContext io{std::chrono::steady_clock::now()};
    ASSERT_EQ((Connector{io, {&url, 1}, {}, {}}.addresses(0)), 2U);
    EXPECT_EQ((Caller{{}, {.urls = {url}}}.ask().outcome), Outcome::ok) << listening;
  }
}

// Over plain TCP and over TLS, on a connection that has been used before.
class LateClient : public testing::TestWithParam<bool> {
 protected:
  // `script` answers the second request, while the client's thread is held up.
  Reply reply_while_held(const std::function<void(Peer&)>& script, const Timeouts& timeouts = {}) {
    std::latch asked{1};
    std::latch answered{1};
    const ScriptedServer server{[&](Peer& peer) {
                                  while (peer.read_request() && peer.request.ends_with("{}")) {
                                    peer.write(kGoodReply);
                                  }
                                  asked.count_down();
                                  held.wait();
                                  script(peer);
                                  answered.count_down();
                                  peer.read_more();
                                },
                                GetParam() ? certificate.context.get() : nullptr};
    Caller caller{{(GetParam() ? "https://" : "") + server.url()},
                  {.access = {.insecure = true}, .timeouts = timeouts}};
    caller.ask();
    std::this_thread::sleep_for(50ms);  // The kernel turns its stamps on in the background.
    const std::jthread holder{[&] {
      asked.wait();
      caller.loop.post([&] {
        held.count_down();
        answered.wait();
        resumed = caller.loop.now();
      });
    }};
    return caller.ask("[]");
  }

  const TestCertificate certificate{"DNS:localhost"};
  std::latch held{1};
  Time resumed;
};

TEST_P(LateClient, TimesAReplyByItsArrival) {
  const Reply reply = reply_while_held([](Peer& peer) {
    peer.write(kGoodReply);
    std::this_thread::sleep_for(20ms);
  });
  EXPECT_EQ(reply.outcome, Outcome::ok);
  EXPECT_LE(reply.uploaded, reply.first_token);
  EXPECT_LT(reply.end, resumed - 10ms);
}

TEST_P(LateClient, ReadsBeforeItJudgesATimeout) {
  const auto script = [](Peer& peer) {
    peer.write(streamed(chat_text(std::string(40'000, 'x')) + kDone));
    std::this_thread::sleep_for(1100ms);
  };
  EXPECT_EQ(reply_while_held(script, {.idle = 1s, .total = 1s}).outcome, Outcome::ok);
}

INSTANTIATE_TEST_SUITE_P(Tls, LateClient, testing::Bool());

TEST(Client, GivesAConnectionItsTimeAgainAfterSleepingThroughIt) {
  const TestCertificate certificate{"DNS:localhost"};
  const ScriptedServer server{answer_all, certificate.context.get()};
  Caller caller{{"https://" + server.url()},
                {.access = {.insecure = true}, .timeouts = {.connect = 1s}}};
  caller.send();
  caller.loop.post([] { std::this_thread::sleep_for(1200ms); });
  caller.loop.run();
  EXPECT_EQ(caller.replies.at(0).outcome, Outcome::ok);
}

TEST(Client, BatchedReadsSeeEveryEventAndEachKindOfEarlyEnd) {
  for (const std::string cause : {"", "connection_closed", "idle_timeout"}) {
    const ScriptedServer server{[&](Peer& peer) {
      peer.read_request();
      peer.write(kStreamHead);
      for (int i = 0; i < 100; ++i) {
        peer.write(http_chunk(chat_text("a")));
        std::this_thread::sleep_for(1ms);
      }
      if (cause == "idle_timeout") peer.read_more();
      if (!cause.empty()) return;
      peer.write(http_chunk(kChatFinish + kDone) + "0\r\n\r\n");
      answer_all(peer);
    }};
    Caller caller{{server.url()}, {.timeouts = {.idle = 1s}}};
    caller.batch_until = Tokens{10'000};
    const Reply reply = caller.ask();
    EXPECT_EQ(reply.failure.type, cause);
    EXPECT_TRUE(reply.batched);
    EXPECT_EQ(caller.client->events_received(), 100U);
    EXPECT_GT(std::ranges::count(reply.gaps_us, 0U), 0);
    // The connection must wake its next request for a short reply.
    if (!cause.empty()) continue;
    caller.batch_until.reset();
    EXPECT_EQ(caller.ask().outcome, Outcome::ok);
  }
}

TEST(Tls, NamesTheServerVerifiesItAndShakesHandsOnce) {
  const TestCertificate certificate{"DNS:localhost"};
  const std::string upload = large_upload();
  const ScriptedServer server{[&](Peer& peer) {
                                EXPECT_EQ(peer.server_name(), "localhost");
                                peer.read_request();
                                EXPECT_TRUE(peer.request.ends_with("\r\n\r\n" + upload));
                                peer.write(streamed(chat_text(std::string(99'000, 'x')) + kDone));
                                answer_all(peer);
                              },
                              certificate.context.get()};
  const TempFolder folder;
  Caller caller{{"https://localhost:" + server.port},
                {.access = {.ca_file = folder.write("ca.pem", certificate.pem)}}};
  EXPECT_EQ(caller.ask(upload).outcome, Outcome::ok);
  EXPECT_EQ(caller.ask().outcome, Outcome::ok);
  EXPECT_EQ(server.connections, 1);
}

TEST(Tls, RefusesAnUnknownIssuerOrAnotherNameUnlessInsecure) {
  const TestCertificate certificate{"IP:127.0.0.1"};
  const ScriptedServer server{answer_all, certificate.context.get()};
  const TempFolder folder;
  const auto cause = [&](const std::string& host, const Access& access) {
    return Caller{{"https://" + host + ":" + server.port}, {.access = access}}.ask().failure.type;
  };
  const Access trusting{.ca_file = folder.write("ca.pem", certificate.pem)};
  EXPECT_EQ(cause("127.0.0.1", trusting), "");
  EXPECT_EQ(cause("localhost", trusting), "tls_certificate");
  EXPECT_EQ(cause("127.0.0.1", {}), "tls_certificate");
  EXPECT_EQ(cause("localhost", {.insecure = true}), "");
  EXPECT_THROW(cause("localhost", {.ca_file = folder.write("empty.pem", "")}), InputError);
}

TEST(Tls, SuggestsThatAPortMayBePlain) {
  const ScriptedServer server{[](Peer& peer) {
    peer.read_more();
    peer.write(whole_reply("400 Bad Request", ""));
  }};
  const Reply reply = Caller{{"https://" + server.url()}, {.access = {.insecure = true}}}.ask();
  EXPECT_EQ(reply.failure.type, "tls_error");
  EXPECT_THAT(reply.failure.message, HasSubstr("plain http"));
}

TEST(Timer, FiresOnceAtTheEarliestTimeAndNeverAfterItsEnd) {
  IoContext loop{std::chrono::steady_clock::now()};
  std::string fired;
  std::optional<Timer> destroyed{std::in_place, loop, [&] { fired += "destroyed "; }};
  Timer first{loop, [&] {
                fired += "first ";
                destroyed.reset();  // It is already due.
              }};
  Timer last{loop, [&] { loop.stop(); }};
  for (const Duration due : {-2ms, -4ms, 9000ms}) first.fire_by(Time{due});
  destroyed->fire_by(Time{-3ms});
  last.fire_by(Time{-1ms});
  loop.run();
  EXPECT_EQ(fired, "first ");
}

TEST(IoContext, WorkPostedByAnotherThreadWakesItAndWhatFollowsAStopWaits) {
  IoContext loop{std::chrono::steady_clock::now()};
  std::string done;
  std::jthread other{[&] {
    loop.post([&] {
      loop.post([&] { done += "later "; });
      done += "first ";
      loop.stop();
    });
  }};
  loop.run();
  EXPECT_EQ(done, "first ");
  loop.post([&] { loop.stop(); });
  loop.run();
  EXPECT_EQ(done, "first later ");
  loop.post([&] {
    done = "again, after it ran out of work";
    loop.stop();
  });
  loop.run();
  EXPECT_THAT(done, StartsWith("again"));
}

}  // namespace
}  // namespace reprise
