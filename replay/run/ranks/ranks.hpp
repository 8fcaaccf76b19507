// This process among those that mpirun or srun started. A thread of its own carries messages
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
#include "replay/net/io_context.hpp"
#include "replay/run/ranks/rank_message.hpp"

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

  void send(std::size_t to, const RankMessage& message);

  // While it lives, messages go to `handler` on `loop`. Before and after, they wait.
  class Listener {
   public:
    Listener(Ranks& ranks, IoContext& loop, std::function<void(RankMessage)> handler);
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    ~Listener();

   private:
    Ranks* ranks_;
  };

  // After a signal: launchers kill a second later, so silence counts sooner.
  void shorten_timeout() { short_timeout_ = true; }

 private:
  struct Peer {
    std::size_t rank;
    std::chrono::steady_clock::time_point heard;
    bool gone = false;
  };

  void poll(Transport& transport);
  void deliver(RankMessage message);
  void post_waiting();

  std::size_t rank_ = 0;
  std::size_t size_ = 1;
  std::atomic<bool> short_timeout_ = false;

  std::mutex mutex_;
  std::condition_variable outgoing_;
  std::vector<std::pair<std::size_t, std::string>> outbox_;
  std::deque<RankMessage> inbox_;
  IoContext* loop_ = nullptr;
  std::function<void(RankMessage)> handler_;
  bool quitting_ = false;

  std::thread thread_;
};

}  // namespace reprise
