// Readiness of the client's sockets, from an epoll set of its own inside the loop. Asio would add
// a system call to every read, and a buffer to every connection.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "replay/net/event_loop.hpp"

namespace reprise {

class Poller {
 public:
  // `on_ready` is called for each watched socket that is ready, and then `after_each_poll`.
  // Closing a socket ends its watch; `on_ready` may close no socket but the one it is given.
  Poller(EventLoop& loop, std::function<void(void* owner, bool readable, bool writable)> on_ready,
         std::function<void()> after_each_poll);
  ~Poller();

  enum class Interest : std::uint8_t { errors, reads, reads_and_writes };

  // For reads and writes. False, with errno set, if the kernel refuses.
  [[nodiscard]] bool watch(int socket, void* owner);
  void change(int socket, void* owner, Interest interest);

  // Polls once more from the loop, even if nothing is ready.
  void poll_soon();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace reprise
