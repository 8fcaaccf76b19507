// Whatever carries out a live run's Sends: threads of this process, or other ranks too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "metrics/records/run_info.hpp"
#include "replay/net/io_context.hpp"
#include "replay/run/live/requests.hpp"

namespace reprise {

// Every call, and every reply, is on the thread of the loop it was made with.
class Senders {
 public:
  using OnReply = std::function<void(std::uint64_t number, Reply)>;

  // What the senders tell the run.
  struct Events {
    OnReply reply;
    std::function<void(const std::string&)> rank_failed;  // The run cannot go on, for this reason.
    std::function<void()> interrupt;                      // Another process got a signal.
  };

  virtual ~Senders() = default;

  // Leads to exactly one reply, and never from inside this call.
  virtual void send(const Send& send) = 0;
  virtual void cancel_all() = 0;

  // Content events so far, of all requests. Those of other processes count a little later.
  virtual std::uint64_t events_received() const = 0;

  // Starts watching the client's own load.
  virtual void open_window() = 0;

  // Returns how long the requests in flight may go on after a signal.
  virtual Duration on_interrupt() { return std::chrono::seconds{2}; }

  // After the last reply.
  virtual ClientLoad finish() = 0;
};

// As many threads as the settings say, or as `lanes` need and the cores allow. One thread is that
// of `loop` itself. More each have a loop and connections of their own, and only Sends and
// replies cross between them.
std::unique_ptr<Senders> make_thread_senders(IoContext& loop, const RequestMaker& requests,
                                             std::size_t lanes, Senders::OnReply on_reply);

// A rank has one lane in every `ranks`. Numbered anew, they spread over its threads.
inline Send within_rank(Send send, std::size_t ranks) {
  send.lane /= ranks;
  return send;
}

// The worse of each figure, over the threads of both.
ClientLoad combined(const ClientLoad& a, const ClientLoad& b);

}  // namespace reprise
