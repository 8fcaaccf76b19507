#include "replay/run/workload/workload.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <random>

#include "base/json_fields.hpp"
#include "replay/schedule/arrivals.hpp"
#include "synth/hub.hpp"

namespace reprise {
namespace {

using reprise::or_null;
Json or_null(const std::optional<Tokens>& value) { return value ? Json(value->n) : Json(); }
Json or_null(const std::optional<Duration>& value) {
  return value ? Json(to_seconds(*value)) : Json();
}

// Under the names of the flags.
Json workload_json(const WorkloadSettings& s) {
  Json json;
  if (!s.public_dataset.empty()) json["public_dataset"] = s.public_dataset;
  json["concurrency"] = or_null(s.concurrency);
  json["benchmark_duration"] = or_null(s.window.length);
  json["benchmark_grace_period"] = to_seconds(s.window.grace);
  json["failed_request_threshold"] = or_null(s.window.failure_threshold);
  json["max_context_length"] = or_null(s.limits.max_context);
  json["num_dataset_entries"] = or_null(s.limits.max_traces);
  json["synthesis_max_osl"] = or_null(s.limits.max_output);
  json["cache_bust"] = s.salted_text ? "all" : s.window.cache_bust ? "first_turn_prefix" : "none";
  if (s.replays_in_lanes()) {
    json["trajectory_start_min_ratio"] = s.lanes.start.min;
    json["trajectory_start_max_ratio"] = s.lanes.start.max;
    json["warmup_requests_per_lane"] = s.lanes.warmup_per_lane;
    json["warmup_grace_period"] = or_null(s.lanes.warmup_grace);
    json["system_idle_gap_cap_seconds"] = or_null(s.lanes.system_idle_cap);
    json["trace_idle_gap_cap_seconds"] = or_null(s.lanes.play_idle_cap);
    json["inter_turn_delay_cap_seconds"] = or_null(s.lanes.pace.turn_delay_cap);
    json["ignore_trace_delays"] = s.lanes.pace.no_waits;
    return json;
  }
  json["request_count"] = or_null(s.request_count);
  if (s.fixed_schedule) {
    json["fixed_schedule"] = true;
    json["speedup"] = s.speedup;
    return json;
  }
  json["isl"] = s.fixed_length->in.n;
  json["osl"] = s.fixed_length->out.n;
  json["spread"] = s.fixed_length->spread;
  json["shared_prefix"] = s.fixed_length->shared_prefix.n;
  // JSON has no infinity.
  const bool at_once = s.request_rate && std::isinf(*s.request_rate);
  json["request_rate"] = at_once ? Json("inf") : or_null(s.request_rate);
  return json;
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

Corpus load_workload(const WorkloadSettings& settings) {
  if (settings.fixed_length) {
    return make_corpus(fixed_length_traces(*settings.fixed_length, settings.seed), settings.limits);
  }
  if (!settings.hf_dataset.empty()) {
    return load_cached_corpus(hub_dataset_file(settings.hf_dataset, "traces.jsonl"),
                              settings.limits);
  }
  return load_corpus(settings.inputs, settings.limits);
}

std::unique_ptr<Schedule> make_schedule(const Corpus& corpus, const WorkloadSettings& settings) {
  if (settings.replays_in_lanes()) {
    LaneSettings lanes = settings.lanes;
    lanes.lanes = settings.concurrency.value_or(1);
    lanes.seed = settings.seed;
    return make_lane_schedule(corpus.plans, lanes, settings.window);
  }
  ArrivalSettings arrivals{settings.concurrency, settings.request_count, settings.request_rate,
                           settings.speedup, settings.seed};
  if (settings.fixed_schedule) {
    return make_recorded_schedule(corpus.plans, arrivals, settings.window);
  }
  if (!arrivals.rate) arrivals.concurrency = settings.concurrency.value_or(1);
  return make_rate_schedule(corpus.plans, arrivals, settings.window);
}

RunInfo describe_run(const Corpus& corpus, const WorkloadSettings& settings) {
  std::random_device entropy;
  RunInfo info;
  info.salt = fmt::format("{:08x}{:08x}", entropy(), entropy());
  info.seed = settings.seed;
  info.scenario = settings.scenario;
  info.broken_locks = settings.broken_locks;
  info.settings_json = to_text(workload_json(settings));
  info.concurrency = settings.concurrency.value_or(1);
  info.chips = settings.chips;
  info.window = settings.window.length.value_or(Duration{});
  info.slice = settings.slice;
  info.corpus_name = corpus_name(settings);
  info.hf_dataset = settings.hf_dataset;
  info.corpus_checksum = corpus.checksum;
  info.traces = corpus.plans.size();
  info.traces_too_long = corpus.too_long;
  return info;
}

}  // namespace reprise
