#include "replay/run/live/live_run.hpp"

#include <fmt/core.h>

#include <csignal>
#include <optional>
#include <utility>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "replay/run/live/progress_line.hpp"

namespace reprise {
namespace {

constexpr Duration kTick = std::chrono::milliseconds{500};

class LiveRun {
 public:
  LiveRun(EventLoop& loop, Recorder& recorder, const TargetSettings& settings,
          ServerScraper* scraper, const MakeSenders& make_senders)
      : loop_{&loop},
        recorder_{&recorder},
        settings_{&settings},
        scraper_{scraper},
        wakeup_{loop, [this] { on_wakeup(); }},
        tick_{loop, [this] { on_tick(); }},
        senders_{make_senders({
            .reply = [this](std::uint64_t number,
                            Reply reply) { on_reply(number, std::move(reply)); },
            .trouble = [this](const std::string& reason) { abort(reason); },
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
    loop_->post([this] { step(); });
    tick_.set(loop_->now() + kTick);
    loop_->run();
    recorder_->info().client = senders_->finish();
    end_progress();
  }

 private:
  void step() {
    const Time now = loop_->now();
    for (const Send& send : recorder_->advance(now)) senders_->send(send);
    if (std::exchange(stage_, recorder_->status().stage) != stage_) on_new_stage(now);
    if (stage_ == Stage::over && recorder_->unanswered() == 0) return loop_->stop();
    // A timer that fires too early costs less than setting it anew after every reply.
    const auto wakeup = recorder_->next_wakeup();
    if (!wakeup || (wakeup_at_ && *wakeup_at_ <= *wakeup)) return;
    wakeup_at_ = wakeup;
    wakeup_.set(*wakeup);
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

  void on_wakeup() {
    wakeup_at_.reset();
    step();
  }

  void on_reply(std::uint64_t number, Reply reply) {
    progress_.count(reply, recorder_->status());
    watch_for_outage(number, reply);
    recorder_->on_reply(number, std::move(reply));
    step();
  }

  void watch_for_outage(std::uint64_t number, const Reply& reply) {
    if (reply.headers && !is_unavailable(reply.failure.status)) return outage_since_.reset();
    if (reply.outcome != Outcome::failed) return;
    if (!outage_since_) outage_since_ = reply.end;
    if (reply.end - *outage_since_ < settings_->outage_limit) return;
    // An earlier request that is still open may well be streaming.
    if (number != recorder_->first_unanswered()) return;
    recorder_->stop(reply.end, Ending::aborted,
                    fmt::format("the server has answered nothing for {:.0f} s ({}: {})",
                                to_seconds(reply.end - *outage_since_), reply.failure.type,
                                printable(reply.failure.message)));
  }

  void on_tick() {
    const Time now = loop_->now();
    tick_.set(now + kTick);
    if (progress_on_terminal() || now - shown_at_ >= settings_->stats_interval) show(now);
    if (const std::string failure = recorder_->disk_failure(); !failure.empty()) abort(failure);
  }

  void abort(const std::string& reason) {
    recorder_->stop(loop_->now(), Ending::aborted, reason);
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
    shown_at_ = now;
    show_progress(progress_.text(now, recorder_->status()));
  }

  EventLoop* loop_;
  Recorder* recorder_;
  const TargetSettings* settings_;
  ServerScraper* scraper_;
  Timer wakeup_;
  std::optional<Time> wakeup_at_;
  Timer tick_;
  ProgressLine progress_;
  Time shown_at_;
  std::optional<Stage> stage_;
  std::optional<Time> outage_since_;
  bool interrupted_ = false;
  std::unique_ptr<Senders> senders_;
};

}  // namespace

void drive_live(EventLoop& loop, Recorder& recorder, const TargetSettings& settings,
                ServerScraper* scraper, const MakeSenders& make_senders) {
  LiveRun{loop, recorder, settings, scraper, make_senders}.run();
}

}  // namespace reprise
