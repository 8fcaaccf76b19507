#include "replay/run/ranks/follow.hpp"

#include <fmt/core.h>

#include <unordered_map>
#include <utility>

#include "metrics/records/record_writer.hpp"
#include "replay/run/live/preflight.hpp"
#include "replay/run/live/senders.hpp"
#include "replay/run/workload/result_folder.hpp"

namespace reprise {
namespace {

void shift(Reply& reply, Duration by) {
  reply.start += by;
  reply.end += by;
  for (auto* time : {&reply.connected, &reply.uploaded, &reply.headers, &reply.first_token,
                     &reply.first_answer, &reply.last_token, &reply.last_event}) {
    if (*time) **time += by;
  }
}

TargetSettings as_rank_0_found(TargetSettings target, const RunInfo& info) {
  target.models = info.models;
  target.tokenizer = info.tokenizer_name;
  return target;
}

class FollowedRun {
 public:
  FollowedRun(Ranks& ranks, EventLoop& loop, const Corpus& corpus, const WorkloadSettings& workload,
              const TargetSettings& target, Letter& start)
      : ranks_{&ranks},
        loop_{&loop},
        folder_{start.take<std::string>()},
        own_copy_{copy_run_file(folder_, start.take<std::string>())},
        info_{load_run_info(folder_)},
        target_{as_rank_0_found(target, info_)},
        server_{assume_server(target_)},
        text_{make_prompt_text(target_, server_, start.take<std::uint64_t>())},
        requests_{&corpus,
                  &target_,
                  &server_,
                  text_.pool.get(),
                  Identity{info_.salt},
                  workload.window.cache_bust},
        writer_{folder_ / fmt::format("profile_export.rank{}.jsonl", ranks.rank()),
                info_.epoch_ns} {
    if (corpus.checksum != info_.corpus_checksum || text_.checksum != info_.tokenizer_checksum ||
        info_.version != REPRISE_VERSION) {
      throw InputError{
          fmt::format("rank {} has another corpus, tokenizer or version than rank 0", ranks.rank()),
          "Put the same files on every machine."};
    }
    const std::size_t lanes = 1 + (info_.concurrency - 1) / ranks.size();
    reserve_descriptors(lanes);
    senders_ = make_thread_senders(
        loop, requests_, lanes,
        [this](std::uint64_t number, Reply reply) { on_reply(number, std::move(reply)); });
    ranks.send(0, Letter::of(LetterKind::ready));
  }

  void on_letter(Letter& letter) {
    switch (letter.kind()) {
      case LetterKind::send:
        return send(letter);
      case LetterKind::window:
        if (own_copy_) write_file(folder_ / kRunInfoFile, letter.take<std::string>());
        return senders_->open_window();
      case LetterKind::cancel:
        return senders_->cancel_all();
      default:
        writer_.close();
        return ranks_->send(0, Letter::of(LetterKind::load, senders_->finish()));
    }
  }

 private:
  struct Dealt {
    Record record;
    Time lead_time;  // On rank 0's clock, when it was dealt.
    Time own_time;   // On ours, when it arrived.
  };

  void send(Letter& letter) {
    const auto send = letter.take<Send>();
    Dealt dealt{requests_.describe(send), letter.take<Time>(), loop_->now()};
    dealt.record.reusable = letter.take<Tokens>();
    in_flight_.emplace(send.number, std::move(dealt));
    senders_->send(within_rank(send, ranks_->size()));
  }

  void on_reply(std::uint64_t number, Reply reply) {
    Dealt dealt = std::move(in_flight_.extract(number).mapped());
    // Each time becomes a span on our clock, added to rank 0's time of dealing. The hosts' clocks
    // need not agree; only the letter's short time in transit goes uncounted.
    shift(reply, -dealt.own_time.time_since_epoch());
    shift(reply, dealt.lead_time.time_since_epoch());
    ranks_->send(0, Letter::of(LetterKind::reply, number, reply));
    dealt.record.reply = std::move(reply);
    writer_.add(std::move(dealt.record));
    if (const std::string failure = writer_.failure(); !failure.empty()) {
      ranks_->send(0, Letter::of(LetterKind::trouble, failure));
    }
  }

  Ranks* ranks_;
  EventLoop* loop_;
  Path folder_;
  bool own_copy_;
  RunInfo info_;
  TargetSettings target_;
  Server server_;
  PromptText text_;
  RequestMaker requests_;
  RecordWriter writer_;
  std::unordered_map<std::uint64_t, Dealt> in_flight_;
  std::unique_ptr<Senders> senders_;
};

}  // namespace

void follow_lead(Ranks& ranks, const Corpus& corpus, const WorkloadSettings& workload,
                 const TargetSettings& target) {
  EventLoop loop{std::chrono::steady_clock::now()};
  std::unique_ptr<FollowedRun> run;
  const auto on_letter = [&](Letter letter) {
    if (letter.kind() == LetterKind::lost) {
      throw RunError{fmt::format("rank {}: rank 0 has stopped answering", ranks.rank()),
                     "Each rank's records are in its result folder, for reprise report."};
    }
    if (letter.kind() == LetterKind::quit) return loop.stop();
    if (letter.kind() != LetterKind::start) return run->on_letter(letter);
    run = std::make_unique<FollowedRun>(ranks, loop, corpus, workload, target, letter);
  };
  const Ranks::Listener listener{ranks, loop, on_letter};
  // Launchers signal every rank. Rank 0 decides how the run ends.
  loop.on_interrupt([&] {
    ranks.hurry();
    ranks.send(0, Letter::of(LetterKind::interrupt));
  });
  loop.run();
}

}  // namespace reprise
