// Whatever carries out a live run's Sends: threads of this process, or other ranks too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "metrics/run_info.hpp"
#include "replay/net/event_loop.hpp"
#include "replay/run/requests.hpp"

namespace reprise {

// Every call, and every reply, is on the thread of the loop it was made with.
class Senders {
 public:
  using OnReply = std::function<void(std::uint64_t number, Reply)>;

  virtual ~Senders() = default;

  // Leads to exactly one reply, and never from inside this call.
  virtual void send(const Send& send) = 0;
  virtual void cancel_all() = 0;

  // Starts watching the client's own load.
  virtual void open_window() = 0;

  // After the last reply, with the loop stopped.
  virtual ClientLoad finish() = 0;
};

// For so many lanes on the cores that this process may use.
std::size_t default_threads(std::size_t lanes);

// One thread is that of `loop` itself. More each have a loop and connections of their own, and
// only Sends and replies cross between them.
std::unique_ptr<Senders> make_thread_senders(EventLoop& loop, const RequestMaker& requests,
                                             std::size_t threads, Senders::OnReply on_reply);

// The worse of each figure, over the threads of both.
ClientLoad combined(const ClientLoad& a, const ClientLoad& b);

}  // namespace reprise
