// When a request is given up, and when it is sent again.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/reply.hpp"
#include "base/units.hpp"

namespace reprise {

struct Timeouts {
  Duration connect = std::chrono::seconds{30};
  std::optional<Duration> idle;  // Without a byte in either direction.
  Duration total = std::chrono::hours{6};
  Duration unacknowledged = std::chrono::seconds{30};  // TCP_USER_TIMEOUT
};

// How long the end of a body may follow its stream's last event.
inline constexpr Duration kLongestLinger = std::chrono::seconds{2};

// What a request's deadline depends on.
struct RequestClock {
  Time start;
  Time last_byte;
  std::optional<Time> connecting_since;
  // The share of the connect limit that may have passed when this address is given up.
  double connect_share = 1;
  std::optional<Time> concluded;
  bool restarted = false;
};

enum class Limit : std::uint8_t { connect, idle, total, linger };

struct Deadline {
  Time at;
  Limit limit;
};

// The earliest.
Deadline next_deadline(const Timeouts& timeouts, const RequestClock& clock);

// Call it when `deadline` has passed. If the client slept through it with the request still to
// send, the server has not had its time: the limits then start again, once, and this is true.
bool restart_if_client_late(RequestClock& clock, const Reply& reply, Time deadline, Time now);

// Names the limit, its value and its flag.
Failure timeout_failure(const Timeouts& timeouts, Limit limit);

// Whether a request whose connection has ended is sent again.
bool may_resend(const Reply& reply);

// The reply of the second attempt as it begins.
Reply reply_for_resend(const Reply& first, Time now);

}  // namespace reprise
