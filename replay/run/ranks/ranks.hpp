// This process among those that mpirun or srun started. A thread of its own carries letters
// between rank 0 and the others, and notices when one falls silent.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "replay/mpi/transport.hpp"
#include "replay/net/event_loop.hpp"
#include "replay/run/ranks/letter.hpp"

namespace reprise {

class Ranks {
 public:
  // Null unless a launcher started several processes. Throws RunError.
  static std::unique_ptr<Ranks> join();

  explicit Ranks(Transport* (*open)());
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  // Tells the others that this rank quits.
  ~Ranks();

  std::size_t rank() const { return rank_; }
  std::size_t size() const { return size_; }

  void send(std::size_t to, const Letter& letter);

  // While it lives, letters go to `handler` on `loop`. Before and after, they wait.
  class Listener {
   public:
    Listener(Ranks& ranks, EventLoop& loop, std::function<void(Letter)> handler);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

   private:
    Ranks* ranks_;
  };

  // After a signal: launchers kill a second later, so silence counts sooner.
  void hurry() { hurried_ = true; }

 private:
  struct Peer {
    std::size_t rank;
    std::chrono::steady_clock::time_point heard;
    bool gone = false;
  };

  void carry(Transport& transport);
  void deliver(Letter letter);
  void post_waiting();

  std::size_t rank_ = 0;
  std::size_t size_ = 1;
  std::atomic<bool> hurried_ = false;

  std::mutex mutex_;
  std::condition_variable outgoing_;
  std::vector<std::pair<std::size_t, std::string>> outbox_;
  std::deque<Letter> inbox_;
  EventLoop* loop_ = nullptr;
  std::function<void(Letter)> handler_;
  bool quitting_ = false;

  std::thread thread_;
};

}  // namespace reprise
