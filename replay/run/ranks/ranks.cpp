#include "replay/run/ranks/ranks.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/files.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;

// MPI offers nothing to sleep on. A pause delays when a request leaves, never a timestamp.
constexpr Duration kPollPause = 250us;
constexpr Duration kHeartbeatPeriod = 100ms;
constexpr Duration kPeerTimeout = 10s;
constexpr Duration kShortPeerTimeout = 400ms;

bool launched_with_others() {
  const auto names = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
  const auto* const set = std::find_if(names.begin(), names.end(),
                                       [](const char* name) { return !environment(name).empty(); });
  return set != names.end() && environment(*set) != "1";
}

}  // namespace

std::unique_ptr<Ranks> Ranks::join() {
  if (!launched_with_others()) return nullptr;
  // Found through the program's run path, or LD_LIBRARY_PATH.
  void* module = dlopen("libreprise_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  if (module == nullptr) {
    throw RunError{fmt::format("started as one of several ranks, but without MPI: {}", dlerror()),
                   "Build reprise where the cluster's MPI is installed, or start one process."};
  }
  auto ranks = std::make_unique<Ranks>(
      reinterpret_cast<decltype(&reprise_open_transport)>(dlsym(module, "reprise_open_transport")));
  if (ranks->size() > 1) return ranks;
  throw RunError{"the launcher started several processes, but MPI sees only this one",
                 "Use the mpirun of the MPI that reprise was built with, or srun --mpi=pmix."};
}

Ranks::Ranks(Transport* (*open)()) {
  std::promise<void> opened;
  const std::future<void> done = opened.get_future();
  thread_ = std::thread{[this, open, opened = std::move(opened)]() mutable {
    const std::unique_ptr<Transport> transport{open()};
    rank_ = transport->rank();
    size_ = transport->size();
    opened.set_value();
    poll(*transport);
  }};
  done.wait();
}

Ranks::~Ranks() {
  {
    const std::lock_guard lock{mutex_};
    quitting_ = true;
  }
  thread_.join();
}

void Ranks::send(std::size_t to, const RankMessage& message) {
  const std::lock_guard lock{mutex_};
  outbox_.emplace_back(to, message.bytes());
  outgoing_.notify_one();
}

void Ranks::poll(Transport& transport) {
  auto now = std::chrono::steady_clock::now();
  std::vector<Peer> peers;
  for (std::size_t rank = 0; rank < size_; ++rank) {
    if ((rank == 0) != (rank_ == 0)) peers.push_back({rank, now});
  }
  const auto broadcast = [&](MessageKind kind, bool after_loss) {
    for (const Peer& peer : peers) {
      if (!peer.gone) transport.send(peer.rank, RankMessage::of(kind, after_loss).bytes());
    }
  };
  bool loss = false;
  auto next_heartbeat = now;
  for (bool quitting = false; !quitting;) {
    std::unique_lock lock{mutex_};
    outgoing_.wait_for(lock, kPollPause, [this] { return !outbox_.empty(); });
    auto messages = std::exchange(outbox_, {});
    quitting = quitting_;
    lock.unlock();
    for (auto& [to, bytes] : messages) transport.send(to, std::move(bytes));

    now = std::chrono::steady_clock::now();
    while (auto received = transport.receive()) {
      RankMessage message{received->from, std::move(received->bytes)};
      Peer& peer = peers[rank_ == 0 ? message.from() - 1 : 0];
      peer.heard = now;
      if (message.kind() == MessageKind::quit) {
        peer.gone = true;
        loss = message.take<bool>() || loss;
      }
      if (message.kind() != MessageKind::heartbeat) deliver(std::move(message));
    }
    for (Peer& peer : peers) {
      if (peer.gone || now - peer.heard < (short_timeout_ ? kShortPeerTimeout : kPeerTimeout)) {
        continue;
      }
      peer.gone = loss = true;
      deliver({peer.rank, RankMessage::of(MessageKind::lost).bytes()});
    }
    if (now < next_heartbeat) continue;
    next_heartbeat = now + kHeartbeatPeriod;
    broadcast(MessageKind::heartbeat, loss);
  }
  broadcast(MessageKind::quit, loss);
  transport.receive();  // Lets MPI push that out.
  if (!loss) transport.finalize();
}

void Ranks::deliver(RankMessage message) {
  const std::lock_guard lock{mutex_};
  inbox_.push_back(std::move(message));
  if (loop_ != nullptr) post_waiting();
}

// A message stays in the inbox until it is handled, so none is lost when a loop stops.
void Ranks::post_waiting() {
  loop_->post([this] {
    std::unique_lock lock{mutex_};
    if (loop_ == nullptr || inbox_.empty()) return;
    RankMessage message = std::move(inbox_.front());
    inbox_.pop_front();
    lock.unlock();
    handler_(std::move(message));
  });
}

Ranks::Listener::Listener(Ranks& ranks, IoContext& loop, std::function<void(RankMessage)> handler)
    : ranks_{&ranks} {
  const std::lock_guard lock{ranks.mutex_};
  ranks.loop_ = &loop;
  ranks.handler_ = std::move(handler);
  for (std::size_t i = 0; i < ranks.inbox_.size(); ++i) ranks.post_waiting();
}

Ranks::Listener::~Listener() {
  const std::lock_guard lock{ranks_->mutex_};
  ranks_->loop_ = nullptr;
}

}  // namespace reprise
