// One thread's Asio io_context and its timers, on the run's clock and without Boost's headers.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/units.hpp"

namespace boost::asio {
class io_context;
}

namespace reprise {

class IoContext {
 public:
  // Time{} is `origin`, which the threads of one run share. Throws RunError.
  explicit IoContext(std::chrono::steady_clock::time_point origin);
  ~IoContext();

  Time now() const { return Time{std::chrono::steady_clock::now() - origin_}; }
  std::chrono::steady_clock::time_point origin() const { return origin_; }
  boost::asio::io_context& asio();

  // Returns after stop(), and only then. It may be run again.
  void run();

  // These two may be called from any thread.
  void stop();
  void post(std::function<void()> work);

  // Calls `handler` from the loop on each SIGINT, SIGTERM or SIGHUP.
  void on_interrupt(std::function<void()> handler);

 private:
  struct State;
  std::chrono::steady_clock::time_point origin_;
  std::unique_ptr<State> state_;
};

// Never fires once it is destroyed, which must be before its context is.
class Timer {
 public:
  Timer(IoContext& io, std::function<void()> on_due);
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer();

  // Fires once, at the earliest time given since it last fired.
  void fire_by(Time due);
  // Fires behind the handlers that are ready, at no cost in system calls.
  void fire_soon() { fire_by(Time::min()); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace reprise
