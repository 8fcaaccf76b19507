#include "replay/run/ranks/lead.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace reprise {
namespace {

class RankSenders final : public Senders {
 public:
  RankSenders(Ranks& ranks, EventLoop& loop, const Recorder& recorder, std::uint64_t text_seed,
              std::unique_ptr<Senders> own, Events events)
      : ranks_{&ranks},
        loop_{&loop},
        recorder_{&recorder},
        own_{std::move(own)},
        events_{std::move(events)},
        others_(ranks.size()),
        listener_{ranks, loop, [this](Letter letter) { on_letter(std::move(letter)); }} {
    ask_all(Letter::of(LetterKind::start, recorder.folder().string(), run_file(), text_seed));
    if (!trouble_.empty()) throw RunError{trouble_, "Its own message says what to do."};
    started_ = true;
  }

  void send(const Send& send) override {
    const std::size_t rank = send.lane % ranks_->size();
    if (rank == 0) return own_->send(within_rank(send, ranks_->size()));
    others_[rank].in_flight.emplace(send.number, loop_->now());
    if (others_[rank].gone) return loop_->post([this, rank] { write_off(rank); });
    ranks_->send(
        rank, Letter::of(LetterKind::send, send, loop_->now(), recorder_->reusable(send.number)));
  }

  void cancel_all() override {
    own_->cancel_all();
    tell_all(Letter::of(LetterKind::cancel));
  }

  void open_window() override {
    own_->open_window();
    tell_all(Letter::of(LetterKind::window, run_file()));
  }

  Duration on_interrupt() override {
    ranks_->hurry();
    return std::chrono::milliseconds{200};
  }

  ClientLoad finish() override {
    load_ = own_->finish();
    ask_all(Letter::of(LetterKind::finish));
    return load_;
  }

 private:
  struct Other {
    std::map<std::uint64_t, Time> in_flight;  // By number: when it was dealt.
    bool asked = false;
    bool gone = false;
  };

  std::string run_file() const { return read_file(recorder_->folder() / kRunInfoFile); }

  void tell_all(const Letter& letter) {
    for (std::size_t rank = 1; rank < others_.size(); ++rank) {
      if (!others_[rank].gone) ranks_->send(rank, letter);
    }
  }

  // Runs the loop until each rank has answered or is gone.
  void ask_all(const Letter& letter) {
    tell_all(letter);
    for (std::size_t rank = 1; rank < others_.size(); ++rank)
      others_[rank].asked = !others_[rank].gone;
    while (std::any_of(others_.begin(), others_.end(), [](const Other& o) { return o.asked; })) {
      loop_->run();
    }
  }

  void on_letter(Letter letter) {
    Other& other = others_[letter.from()];
    if (other.gone) return;
    switch (letter.kind()) {
      case LetterKind::reply: {
        const auto number = letter.take<std::uint64_t>();
        other.in_flight.erase(number);
        return events_.reply(number, letter.take<Reply>());
      }
      case LetterKind::interrupt:
        if (started_) events_.interrupt();
        return;
      case LetterKind::trouble:
        return report(letter.from(), letter.take<std::string>());
      case LetterKind::load:
        load_ = combined(load_, letter.take<ClientLoad>());
        break;
      case LetterKind::ready:
        break;
      default:
        other.gone = true;
        report(letter.from(),
               letter.kind() == LetterKind::lost ? "it has stopped answering" : "it has quit");
        write_off(letter.from());
    }
    if (std::exchange(other.asked, false)) loop_->stop();
  }

  void report(std::size_t rank, const std::string& words) {
    if (!trouble_.empty()) return;
    trouble_ = fmt::format("rank {} failed: {}", rank, words);
    if (started_) events_.trouble(trouble_);
  }

  // The server is not to blame for these, so they are cancelled and not failed.
  void write_off(std::size_t rank) {
    for (const auto& [number, dealt] : std::exchange(others_[rank].in_flight, {})) {
      events_.reply(number, {.outcome = Outcome::cancelled,
                             .failure = {0, "cancelled", fmt::format("rank {} was lost", rank)},
                             .start = dealt,
                             .end = loop_->now()});
    }
  }

  Ranks* ranks_;
  EventLoop* loop_;
  const Recorder* recorder_;
  std::unique_ptr<Senders> own_;
  Events events_;
  std::vector<Other> others_;  // By rank; the first is unused.
  std::string trouble_;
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
