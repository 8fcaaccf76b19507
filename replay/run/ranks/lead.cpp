#include "replay/run/ranks/lead.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace reprise {
namespace {

class RankSenders final : public Senders {
 public:
  RankSenders(Ranks& ranks, IoContext& loop, const Recorder& recorder, std::uint64_t text_seed,
              bool asks_for_workers, std::unique_ptr<Senders> own, Events events)
      : ranks_{&ranks},
        loop_{&loop},
        recorder_{&recorder},
        own_{std::move(own)},
        events_{std::move(events)},
        followers_(ranks.size()),
        listener_{ranks, loop, [this](RankMessage message) { on_message(std::move(message)); }} {
    broadcast_and_wait(RankMessage::of(MessageKind::start, recorder.folder().string(), run_file(),
                                       asks_for_workers, text_seed));
    if (!error_.empty()) throw RunError{error_, "Its own message says what to do."};
    started_ = true;
  }

  void send(const Send& send) override {
    const std::size_t rank = send.lane % ranks_->size();
    if (rank == 0) return own_->send(within_rank(send, ranks_->size()));
    followers_[rank].in_flight.emplace(send.number, loop_->now());
    if (followers_[rank].gone) return loop_->post([this, rank] { cancel_requests_of(rank); });
    ranks_->send(rank, RankMessage::of(MessageKind::send, send, loop_->now(),
                                       recorder_->reusable(send.number)));
  }

  void cancel_all() override {
    own_->cancel_all();
    broadcast(RankMessage::of(MessageKind::cancel));
  }

  std::uint64_t events_received() const override {
    std::uint64_t events = own_->events_received();
    for (const Follower& follower : followers_) events += follower.events;
    return events;
  }

  void open_window() override {
    own_->open_window();
    broadcast(RankMessage::of(MessageKind::window, run_file()));
  }

  Duration on_interrupt() override {
    ranks_->shorten_timeout();
    return std::chrono::milliseconds{200};
  }

  ClientLoad finish() override {
    load_ = own_->finish();
    broadcast_and_wait(RankMessage::of(MessageKind::finish));
    return load_;
  }

 private:
  struct Follower {
    std::map<std::uint64_t, Time> in_flight;  // By number: when it was dispatched.
    std::uint64_t events = 0;
    bool awaited = false;
    bool gone = false;
  };

  std::string run_file() const { return read_file(recorder_->folder() / kRunInfoFile); }

  void broadcast(const RankMessage& message) {
    for (std::size_t rank = 1; rank < followers_.size(); ++rank) {
      if (!followers_[rank].gone) ranks_->send(rank, message);
    }
  }

  // Runs the loop until each rank has answered or is gone.
  void broadcast_and_wait(const RankMessage& message) {
    broadcast(message);
    for (std::size_t rank = 1; rank < followers_.size(); ++rank)
      followers_[rank].awaited = !followers_[rank].gone;
    while (std::any_of(followers_.begin(), followers_.end(),
                       [](const Follower& o) { return o.awaited; })) {
      loop_->run();
    }
  }

  void on_message(RankMessage message) {
    Follower& follower = followers_[message.from()];
    if (follower.gone) return;
    switch (message.kind()) {
      case MessageKind::reply: {
        const auto number = message.take<std::uint64_t>();
        follower.in_flight.erase(number);
        return events_.reply(number, message.take<Reply>());
      }
      case MessageKind::progress:
        follower.events = message.take<std::uint64_t>();
        return;
      case MessageKind::interrupt:
        if (started_) events_.interrupt();
        return;
      case MessageKind::error:
        return report(message.from(), message.take<std::string>());
      case MessageKind::load:
        load_ = combined(load_, message.take<ClientLoad>());
        break;
      case MessageKind::ready:
        break;
      default:
        follower.gone = true;
        report(message.from(),
               message.kind() == MessageKind::lost ? "it has stopped answering" : "it has quit");
        cancel_requests_of(message.from());
    }
    if (std::exchange(follower.awaited, false)) loop_->stop();
  }

  void report(std::size_t rank, const std::string& cause) {
    if (!error_.empty()) return;
    error_ = fmt::format("rank {} failed: {}", rank, cause);
    if (started_) events_.rank_failed(error_);
  }

  // The server is not to blame for these, so they are cancelled and not failed.
  void cancel_requests_of(std::size_t rank) {
    for (const auto& [number, dispatched] : std::exchange(followers_[rank].in_flight, {})) {
      events_.reply(number, {.outcome = Outcome::cancelled,
                             .failure = {0, "cancelled", fmt::format("rank {} was lost", rank)},
                             .start = dispatched,
                             .end = loop_->now()});
    }
  }

  Ranks* ranks_;
  IoContext* loop_;
  const Recorder* recorder_;
  std::unique_ptr<Senders> own_;
  Events events_;
  std::vector<Follower> followers_;  // By rank; the first is unused.
  std::string error_;
  bool started_ = false;
  ClientLoad load_;
  Ranks::Listener listener_;
};

}  // namespace

LaneSharing share_lanes(Ranks* ranks) {
  if (ranks == nullptr) return {};
  return {ranks->size(), [ranks](auto&&... arguments) {
            return std::make_unique<RankSenders>(*ranks,
                                                 std::forward<decltype(arguments)>(arguments)...);
          }};
}

}  // namespace reprise
