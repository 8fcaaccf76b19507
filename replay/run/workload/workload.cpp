#include "replay/run/workload/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/error.hpp"
#include "base/text.hpp"
#include "replay/run/workload/load_notes.hpp"
#include "replay/schedule/arrivals.hpp"
#include "replay/schedule/sessions.hpp"
#include "synth/hub.hpp"
#include "synth/tokenizer.hpp"

namespace reprise {
namespace {

std::optional<double> saved(std::optional<Duration> time) {
  return time ? std::optional{to_seconds(*time)} : std::nullopt;
}

std::optional<std::int64_t> saved(std::optional<Tokens> tokens) {
  return tokens ? std::optional{tokens->n} : std::nullopt;
}

RunSettings saved(const WorkloadSettings& s) {
  RunSettings out{.public_dataset = s.public_dataset,
                  .concurrency = s.concurrency,
                  .benchmark_duration = saved(s.window.length),
                  .benchmark_grace_period = to_seconds(s.window.grace),
                  .failed_request_threshold = s.window.failure_threshold,
                  .max_context_length = saved(s.limits.max_context),
                  .num_dataset_entries = s.limits.max_traces,
                  .synthesis_max_osl = saved(s.limits.max_output),
                  .cache_bust = s.salted_text         ? "all"
                                : s.window.cache_bust ? "first_turn_prefix"
                                                      : "none",
                  .tool_messages = s.limits.form == PromptForm::tool_messages,
                  .real_text = s.limits.form == PromptForm::real_text,
                  .live_replies = s.live_replies,
                  .request_count = s.request_count};
  out.session_rate = s.session_rate;
  if (const auto& fixed = s.fixed_length) {
    out.fixed_length = {fixed->in.n, fixed->out.n, fixed->spread, fixed->shared_prefix.n,
                        s.request_rate};
  } else if (s.fixed_schedule) {
    out.fixed_schedule = {s.speedup};
  } else {
    const LaneSettings& lanes = s.lanes;
    out.lanes = {lanes.start.min,
                 lanes.start.max,
                 lanes.warmup_per_lane,
                 saved(lanes.warmup_grace),
                 saved(lanes.system_idle_cap),
                 saved(lanes.play_idle_cap),
                 saved(lanes.pace.turn_delay_cap),
                 lanes.pace.no_waits};
  }
  return out;
}

std::string corpus_name(const WorkloadSettings& settings) {
  if (!settings.corpus_name.empty()) return settings.corpus_name;
  if (const auto& fixed = settings.fixed_length) {
    return fmt::format("fixed length, {} in and {} out", fixed->in.n, fixed->out.n);
  }
  std::vector<std::string> names;
  names.reserve(settings.inputs.size());
  // A result is passed around, and the folders above an input are nobody else's business.
  for (const Path& input : settings.inputs) {
    names.push_back((input.has_filename() ? input : input.parent_path()).filename());
  }
  return names.empty() ? settings.hf_dataset : fmt::format("{}", fmt::join(names, ", "));
}

void check_slowdown(const Corpus& corpus, double speedup) {
  Duration first = Duration::max();
  Duration last = Duration::min();
  for (const Plan& plan : corpus.plans) {
    first = std::min(first, start_point(plan, {0, 0}, 0));
    last = std::max(last, start_point(plan, {1, 1}, 0));
  }
  if (to_seconds(last - first) / speedup <= to_seconds(kLongestRun)) return;
  throw InputError{fmt::format("--speedup {:g} stretches {:g} s of traces over more than a year",
                               speedup, to_seconds(last - first)),
                   "Give a larger factor: 2 replays twice as fast as recorded."};
}

void check_session_rate(const Corpus& corpus, const WorkloadSettings& settings) {
  const std::size_t sessions = expected_lanes(corpus, settings);
  if (sessions <= kMostSessions) return;
  throw InputError{
      fmt::format("--session-rate would keep {} sessions under way, above the limit of {}",
                  with_commas(static_cast<double>(sessions)), with_commas(kMostSessions)),
      "Lower it. A bare number is per second; 200/h is per hour."};
}

// Long enough that the first prompts do not queue behind each other, and a small part of the
// window.
std::optional<Duration> stagger_of(const WorkloadSettings& settings) {
  constexpr Duration kAmple = std::chrono::seconds{10};
  const auto cap = settings.short_idle_cap();
  if (!cap || !settings.staggers || !settings.scenario.empty()) return std::nullopt;
  return std::max(*cap, std::min(kAmple, settings.window.length.value_or(Duration{}) / 10));
}

}  // namespace

WorkloadSettings agentx_workload() {
  using namespace std::chrono_literals;
  return {.limits = {.max_traces = 393},
          .lanes = {.start = {0.25, 0.75},
                    .warmup_per_lane = 10,
                    .warmup_grace = 30min,
                    .play_idle_cap = 300s},
          .window = {.length = 1h, .failure_threshold = 0.1}};
}

std::optional<Duration> WorkloadSettings::short_idle_cap() const {
  const auto cap = lanes.play_idle_cap;
  return cap < agentx_workload().lanes.play_idle_cap ? cap : std::nullopt;
}

Corpus load_workload(const WorkloadSettings& settings) {
  if (settings.fixed_length) {
    return make_corpus(fixed_length_traces(*settings.fixed_length, settings.seed), settings.limits);
  }
  Tokenize tokenize;
  if (const CorpusLimits& limits = settings.limits; !limits.tokenizer.empty())
    tokenize = load_tokenize(limits.tokenizer, limits.tokenizer_revision);
  Corpus corpus = settings.hf_dataset.empty()
                      ? load_corpus(settings.inputs, settings.limits, tokenize)
                      : load_cached_corpus(hub_dataset_file(settings.hf_dataset, "traces.jsonl"),
                                           settings.limits);
  if (settings.speedup < 1) check_slowdown(corpus, settings.speedup);
  if (settings.session_rate) check_session_rate(corpus, settings);
  return corpus;
}

std::unique_ptr<Schedule> make_schedule(const Corpus& corpus, const WorkloadSettings& settings) {
  if (settings.replays_in_lanes()) {
    LaneSettings lanes = settings.lanes;
    lanes.lanes = settings.concurrency.value_or(1);
    lanes.seed = settings.seed;
    lanes.stagger = stagger_of(settings);
    return make_lane_schedule(corpus.plans, lanes, settings.window);
  }
  if (settings.session_rate) {
    LaneSettings lanes = settings.lanes;
    lanes.seed = settings.seed;
    return make_session_schedule(corpus.plans, *settings.session_rate, lanes, settings.window);
  }
  ArrivalSettings arrivals{settings.concurrency, settings.request_count, settings.request_rate,
                           settings.speedup, settings.seed};
  if (settings.fixed_schedule) {
    return make_recorded_schedule(corpus.plans, arrivals, settings.window);
  }
  if (!arrivals.rate) arrivals.concurrency = settings.concurrency.value_or(1);
  return make_rate_schedule(corpus.plans, arrivals, settings.window);
}

std::size_t expected_lanes(const Corpus& corpus, const WorkloadSettings& settings) {
  if (!settings.session_rate) return settings.concurrency.value_or(1);
  return 1 + static_cast<std::size_t>(*settings.session_rate *
                                      mean_session_seconds(corpus.plans, settings.lanes));
}

RunInfo describe_run(const Corpus& corpus, const WorkloadSettings& settings) {
  std::random_device entropy;
  RunInfo info;
  info.salt = fmt::format("{:08x}{:08x}", entropy(), entropy());
  info.seed = settings.seed;
  info.scenario = settings.scenario;
  info.broken_locks = settings.broken_locks;
  info.settings = saved(settings);
  info.concurrency = settings.concurrency.value_or(1);
  info.chips = settings.chips;
  info.slo = settings.slo;
  info.window = settings.window.length.value_or(Duration{});
  info.slice = settings.slice;
  info.corpus_name = corpus_name(settings);
  info.hf_dataset = settings.hf_dataset;
  info.corpus_checksum = corpus.checksum;
  info.traces = corpus.plans.size();
  info.traces_too_long = corpus.too_long;
  info.traces_not_loaded = corpus.not_loaded;
  for (const Plan& plan : corpus.plans) {
    info.peak_context = std::max(info.peak_context, plan.peak_context.n);
  }
  info.notes = load_notes(corpus, settings);
  return info;
}

}  // namespace reprise
