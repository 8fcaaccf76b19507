#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "replay/wire/reply_reader.hpp"
#include "tests/support/replies.hpp"

namespace reprise {

using Reads = std::vector<std::pair<Duration, std::string>>;

// The server closes the connection after the last read.
inline Reply read_over_time(const Reads& reads, const Api& api = kChatApi) {
  Reply reply;
  ReplyReader reader{api, reply};
  for (const auto& [at, bytes] : reads) {
    if (!reader.done()) reader.feed(bytes, Time{at});
  }
  if (!reader.done()) reader.close(Time{reads.back().first});
  return reply;
}

inline Reply read_at_once(const std::string& bytes, const Api& api = kChatApi) {
  return read_over_time({{Duration{}, bytes}}, api);
}

inline std::size_t content_events(const Reply& reply) {
  return reply.first_token ? reply.gaps_us.size() + 1 : 0;
}

// All that does not depend on time: "VERDICT EVENTS PROMPT/COMPLETION/CACHED/REASONING".
inline std::string gist(const Reply& reply) {
  const auto count = [](std::optional<Tokens> t) { return t ? std::to_string(t->n) : "?"; };
  return fmt::format("{} {} {}/{}/{}/{}", reply.outcome == Outcome::ok ? "ok" : reply.failure.type,
                     content_events(reply), count(reply.usage.prompt),
                     count(reply.usage.completion), count(reply.usage.cached),
                     count(reply.usage.reasoning));
}

}  // namespace reprise
