// One thread's I/O. It hides Asio from the rest of the program.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/units.hpp"

namespace reprise {

class EventLoop {
 public:
  // Time{} is `origin`, which the loops of one run share.
  explicit EventLoop(std::chrono::steady_clock::time_point origin);
  ~EventLoop();

  Time now() const { return Time{std::chrono::steady_clock::now() - origin_}; }
  std::chrono::steady_clock::time_point origin() const { return origin_; }

  // Returns after stop(), and only then. It may be run again.
  void run();

  // These two may be called from any thread.
  void stop();
  void post(std::function<void()> work);

  // Calls `handler` from the loop on each SIGINT or SIGTERM.
  void on_interrupt(std::function<void()> handler);

  // Defined in asio_loop.hpp, for this folder only.
  struct Asio;
  Asio& asio() { return *asio_; }

 private:
  std::chrono::steady_clock::time_point origin_;
  std::unique_ptr<Asio> asio_;
};

// Must not outlive its loop.
class Timer {
 public:
  Timer(EventLoop& loop, std::function<void()> on_due);
  ~Timer();

  // Replaces the time set before, if any.
  void set(Time due);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace reprise
