#include "replay/wire/timeouts.hpp"

#include <fmt/core.h>

namespace reprise {

Deadline next_deadline(const Timeouts& timeouts, const RequestClock& clock) {
  Deadline next{clock.start + timeouts.total, Limit::total};
  const auto consider = [&](Time at, Limit limit) {
    if (at < next.at) next = {at, limit};
  };
  if (clock.connecting_since) {
    const Duration allowed = from_seconds(to_seconds(timeouts.connect) * clock.connect_share);
    consider(*clock.connecting_since + allowed, Limit::connect);
  } else if (timeouts.idle) {
    consider(clock.last_byte + *timeouts.idle, Limit::idle);
  }
  if (clock.concluded) consider(*clock.concluded + kLongestLinger, Limit::linger);
  return next;
}

bool restart_if_client_late(RequestClock& clock, const Reply& reply, Time deadline, Time now) {
  constexpr Duration kUsualLateness = std::chrono::milliseconds{50};
  const bool sent_in_time = reply.uploaded && *reply.uploaded < deadline;
  if (clock.restarted || sent_in_time || now - deadline <= kUsualLateness) return false;
  clock.restarted = true;
  clock.start = clock.last_byte = now;
  if (clock.connecting_since) clock.connecting_since = now;
  return true;
}

Failure timeout_failure(const Timeouts& timeouts, Limit limit) {
  const auto failure = [](const char* type, const char* what, Duration value, const char* flag) {
    return Failure{0, type, fmt::format("{} {:g} s ({})", what, to_seconds(value), flag)};
  };
  if (limit == Limit::connect) {
    return failure("connect_timeout", "not connected after", timeouts.connect, "--connect-timeout");
  }
  if (limit == Limit::idle && timeouts.idle) {
    return failure("idle_timeout", "no byte moved for", *timeouts.idle, "--idle-timeout");
  }
  return failure("request_timeout", "not finished after", timeouts.total,
                 "--request-timeout-seconds");
}

bool may_resend(const Reply& reply) { return reply.reused_connection && reply.bytes_received == 0; }

Reply reply_for_resend(const Reply& first, Time now) {
  // A close that crossed our request shows within a round trip, and is no part of the server's
  // latency. A server that held the request for longer must not look fast for having dropped it.
  constexpr Duration kLongestRace = std::chrono::milliseconds{250};
  return {.start = now - first.start <= kLongestRace ? now : first.start, .resent = true};
}

}  // namespace reprise
