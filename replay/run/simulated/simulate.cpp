#include "replay/run/simulated/simulate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "metrics/server/sample_log.hpp"
#include "replay/engine/engine.hpp"
#include "replay/engine/planned_prompt.hpp"
#include "replay/run/simulated/step_log.hpp"
#include "replay/run/workload/recorder.hpp"
#include "replay/serve/server.hpp"
#include "replay/serve/server_answers.hpp"

namespace reprise {
namespace {

RunInfo describe_simulation(const Corpus& corpus, const WorkloadSettings& workload,
                            const EngineProfile& profile) {
  RunInfo info = describe_run(corpus, workload);
  info.simulated = true;
  info.epoch_ns = Duration{std::chrono::system_clock::now().time_since_epoch()}.count();
  info.models = {std::string{kSimulatedModel}};
  info.endpoint_type = "chat";
  if (profile.template_tokens.n > 0 || profile.message_tokens != EngineProfile{}.message_tokens) {
    const auto header = static_cast<double>(profile.message_tokens.n);
    info.chat_template = {
        static_cast<double>((profile.template_tokens + kMarkerTokens).n) + 2 * header, header};
  }
  for (const ProfileField& field : profile_fields()) {
    if (field.is_saved(profile)) info.settings.engine.emplace_back(field.name, field.get(profile));
  }
  return info;
}

// Warmup holds a prompt of every lane in memory at once, and its records fill gigabytes.
void require_few_enough_lanes(const WorkloadSettings& workload) {
  constexpr std::size_t kMostLanes = 100'000;
  if (workload.concurrency <= kMostLanes) return;
  throw InputError{"a simulation takes at most 100,000 lanes",
                   "Lower --concurrency and --workers by the same factor."};
}

void require_room(const Corpus& corpus, const EngineProfile& profile) {
  Tokens peak;
  for (const Plan& plan : corpus.plans) peak = std::max(peak, plan.peak_context);
  if (peak <= profile.context_limit()) return;
  throw InputError{
      fmt::format("the engine holds a context of {} tokens, but the workload needs up to {}",
                  profile.context_limit().n, peak.n),
      fmt::format("{}, or leave the longest traces out with a smaller --max-context-length.",
                  profile.max_model_len < peak ? "Raise --max-model-len"
                  : profile.kv_slots > 0       ? "Raise --kv-capacity, which the --kv-slots share"
                                               : "Raise --kv-capacity")};
}

// What a real cluster can say of a request, once it has its first token.
void add_journey(Reply& reply, const Emission& first, const EngineProfile& profile) {
  const Journey& journey = *first.journey;
  reply.worker = worker_name(journey.worker, profile);
  if (journey.prefill_worker) reply.prefill_worker = worker_name(*journey.prefill_worker, profile);
  reply.server = {.front_end = journey.routed - journey.arrived,
                  .queued = journey.started - journey.routed,
                  .prefill = journey.prefilled - journey.started,
                  .ttft = first.at - journey.arrived};
}

// The four times add up to the TTFT.
std::string truth_line(const Emission& first) {
  const Journey& journey = *first.journey;
  return fmt::format(
      R"({{"request":{},"worker":{},"front_end_ns":{},"queued_ns":{},"prefill_ns":{},)"
      R"("transfer_ns":{},"cached":{},"seen_here":{},"held_elsewhere":{}}})"
      "\n",
      first.request, journey.prefill_worker.value_or(journey.worker),
      (journey.routed - journey.arrived).count(),
      (journey.started - journey.routed - journey.loading).count(),
      (journey.prefilled - journey.started).count(),
      (journey.loading + (first.at - journey.prefilled)).count(), first.cached.n,
      journey.seen_here.n, journey.held_elsewhere.n);
}

class VirtualRun {
 public:
  VirtualRun(const Corpus& corpus, const WorkloadSettings& workload, const EngineProfile& profile,
             const Path& folder, std::optional<Path> truth)
      : corpus_{&corpus},
        cache_bust_{workload.window.cache_bust},
        window_{workload.window.length.value_or(Duration{})},
        endless_window_{workload.fixed_schedule || workload.request_count ? std::nullopt
                                                                          : workload.window.length},
        enough_to_project_{5'000 + 10 * workload.concurrency.value_or(1)},
        engine_{profile, workload.seed},
        recorder_{corpus, workload, describe_simulation(corpus, workload, profile), folder},
        samples_{folder},
        truth_file_{std::move(truth)},
        logs_(static_cast<std::size_t>(profile.workers),
              StepLog{std::bind_front(&VirtualRun::add_events, this)}) {
    if (truth_file_) engine_.audit();
  }

  Summary run() {
    for (send_due(); recorder_.status().stage != Stage::over; send_due()) {
      run_engine();
      if (const auto [cause, reason] = obstacle(); !reason.empty()) {
        recorder_.stop(now_, Ending::aborted, reason, {}, cause);
      }
    }
    if (recorder_.status().profiling_start) scrape();
    for (StepLog& log : logs_) log.tell_all();
    while (!flights_.empty()) {
      end(oldest_, Outcome::cancelled, {0, "cancelled", "still in flight when the run ended"});
    }
    Summary summary = recorder_.finish();
    if (truth_file_) write_file(*truth_file_, truth_);
    return summary;
  }

 private:
  struct Flight {
    Reply reply;
    Tokens prompt;
    Tokens output;
  };

  std::unique_ptr<Flight>& flight(std::uint64_t number) { return flights_[number - oldest_]; }

  // Why the run cannot go on, if so.
  std::pair<AbortCause, std::string> obstacle() const {
    if (std::string failure = recorder_.disk_failure(); !failure.empty())
      return {AbortCause::disk, failure};
    if (now_ >= kLatestTime) {
      return {AbortCause::server,
              "the simulated clock passed ten years; check the units of the engine's costs"};
    }
    const auto& start = recorder_.status().profiling_start;
    if (!start || !endless_window_ || measured_ < enough_to_project_) return {};
    const double share = to_seconds(now_ - *start) / to_seconds(*endless_window_);
    if (static_cast<double>(measured_) <= share * kMostInWindow) return {};
    return {AbortCause::request_limit,
            fmt::format("at this pace the window would hold more than {} requests; shorten "
                        "--benchmark-duration, or check the engine's costs",
                        with_commas(kMostInWindow))};
  }

  // Requests that leave together race to a real server. That decides which sessions share a worker,
  // and which a full cache evicts. So under jitter, each seed but the first has another order.
  std::vector<Send> as_they_arrive(std::vector<Send> sends) const {
    constexpr double kPlacesAtOneWorker = 8;  // As far as vLLM's front end reorders a burst.
    const EngineProfile& profile = engine_.profile();
    if (profile.step_jitter == 0 || profile.jitter_seed == 0) return sends;
    std::ranges::sort(sends, {}, [&](const Send& send) {
      const double lot = static_cast<double>(mix(profile.jitter_seed, send.number)) * 0x1p-64;
      if (profile.all_workers() > 1) return lot;
      return static_cast<double>(send.number) + lot * kPlacesAtOneWorker;
    });
    return sends;
  }

  void send_due() {
    for (const Send& send : as_they_arrive(recorder_.advance(now_))) {
      PlannedPrompt prompt = replayed_prompt(
          corpus_->plans[send.plan], send.turn,
          cache_bust_ ? std::optional{send.cache_scope} : std::nullopt, engine_.profile());
      const std::optional<Time> headers =
          engine_.submit(now_, {send.number, std::move(prompt.keys), prompt.length, send.max_output,
                                send.play, mix(send.play, send.turn.conversation)});
      flights_.resize(std::max<std::size_t>(flights_.size(), send.number + 1 - oldest_));
      flight(send.number) =
          std::make_unique<Flight>(Flight{{.start = now_, .headers = headers}, prompt.length, {}});
      if (!headers) refused_.push_back(send.number);
    }
    if (recorder_.status().profiling_start && next_scrape_ == Time::max()) scrape();
  }

  // As a real run does, so that queues, preemptions and tiers show in the result. A very long run
  // is sampled less often, and one of unknown length ever less often.
  void scrape() {
    const std::vector<double> values = metric_values(engine_);
    for (std::size_t i = 0; i < values.size(); ++i) scraped_.at(i).value = values[i];
    samples_.add_scrape(std::string{kSimulatedModel}, now_, scraped_);
    const Duration elapsed = now_ - recorder_.status().profiling_start.value_or(now_);
    const Duration step = elapsed < window_ ? window_ / 20'000 : elapsed / 3'600;
    next_scrape_ = now_ + std::max<Duration>(std::chrono::seconds{1}, step);
  }

  // Until the schedule has something to do: a reply has ended, or its own time has come.
  void run_engine() {
    const Time schedule_due =
        std::max(now_, std::min(kLatestTime, recorder_.next_wakeup().value_or(Time::max())));
    // A refusal takes time too, or a lane whose every prompt is too long would stop the clock.
    const Time limit =
        refused_.empty() ? schedule_due : std::min(schedule_due, now_ + kRefusalTime);
    bool ended = false;
    do {
      now_ = std::min({limit, next_scrape_, engine_.next_wakeup().value_or(Time::max())});
      emissions_.clear();
      engine_.advance(now_, emissions_);
      for (const Emission& emission : emissions_) {
        receive(emission);
        ended |= emission.last;
      }
      if (now_ == next_scrape_) scrape();
    } while (now_ < limit && !ended);
    for (const std::uint64_t number : std::exchange(refused_, {})) {
      const std::string message = overflow_message(flight(number)->prompt, engine_.profile());
      end(number, Outcome::overflow, {400, "context_overflow", message});
    }
  }

  void receive(const Emission& emission) {
    logs_[emission.group].add(emission);
    if (!emission.first && !emission.last) return;
    auto& [reply, prompt, output] = *flight(emission.request);
    if (emission.first) add_journey(reply, emission, engine_.profile());
    if (emission.first && truth_file_) truth_ += truth_line(emission);
    if (!emission.last) return;
    reply.server.decode = emission.at - reply.first_token.value_or(emission.at);
    reply.usage = {prompt, output, emission.cached, std::nullopt};
    reply.finish_reason = "length";
    end(emission.request, Outcome::ok, {});
  }

  void add_events(std::uint64_t number, std::span<const Time> times, Tokens tokens) {
    Flight& its = *flight(number);
    for (const Time at : times) its.reply.add_event(at);
    its.output += tokens;
  }

  void end(std::uint64_t number, Outcome outcome, Failure failure) {
    Reply reply = std::move(std::exchange(flight(number), nullptr)->reply);
    for (; !flights_.empty() && !flights_.front(); ++oldest_) flights_.pop_front();
    reply.first_answer = reply.first_token;
    reply.last_event = reply.last_token;
    reply.outcome = outcome;
    reply.failure = std::move(failure);
    reply.end = now_;
    if (reply.headers > now_) reply.headers.reset();
    if (recorder_.status().profiling_start) ++measured_;
    recorder_.on_reply(number, std::move(reply));
  }

  static constexpr Duration kRefusalTime = std::chrono::milliseconds{100};
  static constexpr double kMostInWindow = 10'000'000;  // Their records take some 25 GB.
  static constexpr Time kLatestTime{10 * kLongestRun};

  const Corpus* corpus_;
  bool cache_bust_;
  Duration window_;
  std::optional<Duration> endless_window_;  // The window, if nothing else limits the requests.
  std::size_t enough_to_project_;           // Replies whose pace tells that of the whole window.
  std::size_t measured_ = 0;
  Engine engine_;
  Recorder recorder_;
  SampleLog samples_;
  std::vector<SeriesValue> scraped_ = parse_prometheus(metrics_body(engine_));
  std::optional<Path> truth_file_;
  std::string truth_;
  Time now_;
  Time next_scrape_ = Time::max();
  std::deque<std::unique_ptr<Flight>> flights_;  // By number, from the oldest.
  std::uint64_t oldest_ = 0;
  std::vector<StepLog> logs_;  // By group of workers.
  std::vector<std::uint64_t> refused_;
  std::vector<Emission> emissions_;
};

}  // namespace

Summary run_simulation(const Corpus& corpus, const WorkloadSettings& workload,
                       const EngineProfile& profile, const Path& folder,
                       const std::optional<Path>& truth) {
  require_few_enough_lanes(workload);
  if (workload.live_replies) {
    throw InputError{"a simulation writes no text for --live-replies", "Leave it out."};
  }
  // A scenario counts overflows and has a rule for them.
  if (workload.scenario.empty()) require_room(corpus, profile);
  return VirtualRun{corpus, workload, profile, folder, truth}.run();
}

}  // namespace reprise
