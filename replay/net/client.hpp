// Sends requests and times their streamed replies, on one event loop.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fetch.hpp"
#include "base/reply.hpp"
#include "replay/net/event_loop.hpp"
#include "replay/wire/api.hpp"
#include "replay/wire/url.hpp"
#include "synth/body.hpp"

namespace reprise {

struct Timeouts {
  Duration connect = std::chrono::seconds{30};
  std::optional<Duration> idle;  // Without a byte in either direction.
  Duration total = std::chrono::hours{6};
  Duration unacknowledged = std::chrono::seconds{30};  // TCP_USER_TIMEOUT
};

struct Target {
  std::vector<Url> urls;
  const Api* api = nullptr;
  Access access;  // Its headers replace ours of the same name.
  Timeouts timeouts;
};

struct Call {
  std::size_t url = 0;  // Index in Target::urls.
  std::string headers;  // Lines that end in CRLF, for this request alone.
  Body body;            // Already laid out.
  std::function<void(Reply)> done;
};

class Client {
 public:
  // Resolves the hosts and loads certificates. Throws InputError or RunError.
  Client(EventLoop& loop, const Target& target);
  ~Client();

  // `done` is called exactly once, from the loop, and never from inside send().
  void send(Call call);

  // Ends every request in flight as cancelled, with what was measured of it so far.
  void cancel_all();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reprise
