// One client thread's I/O, straight on epoll: a token costs one wait and one read. Asio would add a
// system call to each, and a buffer to every connection.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "base/units.hpp"

namespace reprise {

class Timer;

// A turn of the loop serves the ready sockets first, then the due timers, then the posted work.
class EventLoop {
 public:
  class Watcher {
   public:
    // It may close no socket but its own.
    virtual void on_ready(bool readable, bool writable) = 0;

   protected:
    ~Watcher() = default;
  };

  enum class Interest : std::uint8_t { errors, reads, reads_and_writes };

  // Time{} is `origin`, which the loops of one run share. Throws RunError.
  explicit EventLoop(std::chrono::steady_clock::time_point origin);
  ~EventLoop();

  Time now() const { return Time{std::chrono::steady_clock::now() - origin_}; }
  std::chrono::steady_clock::time_point origin() const { return origin_; }

  // Returns after stop(), and only then. It may be run again.
  void run();

  // These two may be called from any thread.
  void stop();
  void post(std::function<void()> work);

  // Calls `handler` from the loop on each SIGINT, SIGTERM or SIGHUP. For one loop at a time.
  void on_interrupt(std::function<void()> handler);

  // For reads and writes, until the socket is closed. False, with errno set, if the kernel refuses.
  [[nodiscard]] bool watch(int socket, Watcher& watcher);
  void change(int socket, Watcher& watcher, Interest interest);

 private:
  friend class Timer;
  using Agenda = std::multimap<Time, Timer*>;

  bool may_sleep();
  void serve_sockets();
  void serve_timers();
  void serve_posted();
  void wake();  // With `mutex_` held.

  std::chrono::steady_clock::time_point origin_;
  int epoll_;
  int bell_;   // An eventfd, for other threads and signals.
  int alarm_;  // A timerfd, since epoll's own timeout counts in milliseconds.
  Time alarm_at_ = Time::min();
  Agenda agenda_;
  std::function<void()> on_interrupt_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::deque<std::function<void()>> posted_;
  bool asleep_ = false;
};

// Must not outlive its loop.
class Timer {
 public:
  Timer(EventLoop& loop, std::function<void()> on_due) : loop_{&loop}, on_due_{std::move(on_due)} {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { cancel(); }

  // Replaces the time set before, if any.
  void set(Time due);
  void cancel();
  bool is_set() const { return entry_.has_value(); }

 private:
  friend class EventLoop;
  EventLoop* loop_;
  std::function<void()> on_due_;
  std::optional<EventLoop::Agenda::iterator> entry_;
};

}  // namespace reprise
