#include "replay/run/live/live_run.hpp"

#include <csignal>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/progress.hpp"
#include "replay/run/live/live_view.hpp"
#include "replay/run/live/liveness.hpp"

namespace reprise {
namespace {

class LiveRun {
 public:
  LiveRun(IoContext& loop, Recorder& recorder, const RequestMaker& requests,
          std::optional<Duration> warmup_grace, ServerScraper* scraper,
          const MakeSenders& make_senders)
      : loop_{&loop},
        recorder_{&recorder},
        requests_{&requests},
        scraper_{scraper},
        wakeup_{loop, [this] { step(); }},
        tick_{loop, [this] { on_tick(); }},
        liveness_{requests.settings->outage_limit, warmup_grace},
        senders_{make_senders({
            .reply = [this](std::uint64_t number,
                            Reply reply) { on_reply(number, std::move(reply)); },
            .rank_failed = [this](const std::string& reason) { abort(AbortCause::rank, reason); },
            .interrupt = [this] { on_interrupt(); },
        })} {}

  void run() {
    // Ctrl-C also ends a `tee` that reads our output, and the result must still be written.
    std::signal(SIGPIPE, SIG_IGN);
    loop_->on_interrupt([this] {
      std::signal(SIGINT, SIG_DFL);
      std::signal(SIGTERM, SIG_DFL);
      on_interrupt();
    });
    if (requests_->settings->live_view) {
      view_.emplace(recorder_->info(), recorder_->folder(), *requests_, scraper_);
    }
    loop_->post([this] { step(); });
    tick_.fire_by(loop_->now() + Liveness::kTick);
    loop_->run();
    recorder_->info().client = senders_->finish();
    view_.reset();
  }

 private:
  void step() {
    const Time now = loop_->now();
    for (const Send& send : recorder_->advance(now)) {
      in_flight_.emplace(send.number, send);
      senders_->send(send);
    }
    if (std::exchange(stage_, recorder_->status().stage) != stage_) on_new_stage(now);
    if (stage_ == Stage::over && recorder_->unanswered() == 0) return loop_->stop();
    // A timer that fires too early costs less than setting it anew after every reply.
    if (const auto wakeup = recorder_->next_wakeup()) wakeup_.fire_by(*wakeup);
  }

  void on_new_stage(Time now) {
    if (stage_ == Stage::over) return loop_->post([this] { senders_->cancel_all(); });
    if (stage_ == Stage::profiling) {
      senders_->open_window();
      // Without a warmup, the sample from before the load is the exact baseline.
      if (scraper_ != nullptr && recorder_->status().warmup_total > 0) scraper_->scrape_now();
    }
    show(now);
  }

  void on_reply(std::uint64_t number, Reply reply) {
    const Time now = loop_->now();
    const std::string outage = liveness_.on_reply(now, senders_->events_received(), reply,
                                                  number == recorder_->first_unanswered());
    if (!outage.empty()) recorder_->stop(now, Ending::aborted, outage);
    const Send send = in_flight_.extract(number).mapped();
    if (view_) view_->add(send, recorder_->reusable(number), reply);
    recorder_->on_reply(number, std::move(reply));
    step();
  }

  void on_tick() {
    const Time now = loop_->now();
    tick_.fire_by(now + Liveness::kTick);
    const std::string frozen =
        liveness_.on_tick(now, senders_->events_received(), recorder_->status());
    if (!frozen.empty()) abort(AbortCause::server, frozen);
    show(now);
    if (const std::string failure = recorder_->disk_failure(); !failure.empty())
      abort(AbortCause::disk, failure);
  }

  void abort(AbortCause cause, const std::string& reason) {
    recorder_->stop(loop_->now(), Ending::aborted, reason, {}, cause);
    step();
  }

  void on_interrupt() {
    if (std::exchange(interrupted_, true)) return;
    note("Interrupted: writing a partial result. Interrupt again to exit at once.");
    recorder_->stop(loop_->now(), Ending::interrupted, "interrupted by a signal",
                    senders_->on_interrupt());
    step();
  }

  void show(Time now) {
    if (!view_ || stage_ == Stage::over) return;
    view_->set({now, recorder_->status(), senders_->events_received(), liveness_.silence()});
  }

  IoContext* loop_;
  Recorder* recorder_;
  const RequestMaker* requests_;
  ServerScraper* scraper_;
  Timer wakeup_;
  Timer tick_;
  Liveness liveness_;
  std::unordered_map<std::uint64_t, Send> in_flight_;
  std::optional<LiveView> view_;
  std::optional<Stage> stage_;
  bool interrupted_ = false;
  std::unique_ptr<Senders> senders_;
};

}  // namespace

void drive_live(IoContext& loop, Recorder& recorder, const RequestMaker& requests,
                std::optional<Duration> warmup_grace, ServerScraper* scraper,
                const MakeSenders& make_senders) {
  LiveRun{loop, recorder, requests, warmup_grace, scraper, make_senders}.run();
}

}  // namespace reprise
