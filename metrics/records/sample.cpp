#include "metrics/records/sample.hpp"

#include <algorithm>
#include <array>

namespace reprise {
namespace {

double ms_since(Time start, std::optional<Time> then) {
  return then ? to_ms(*then - start) : kUnknown;
}

SmallCount us_since(Time start, std::optional<Time> then) {
  if (!then) return {};
  return SmallCount{std::chrono::round<std::chrono::microseconds>(*then - start).count()};
}

// An event holds at least one token, and a reply that ended at its limit holds what was asked for.
SmallCount estimate_output(const Record& record) {
  const std::int64_t events = record.reply.first_token ? std::ssize(record.reply.gaps_us) + 1 : 0;
  const std::string& reason = record.reply.finish_reason;
  const bool at_limit =
      reason == "length" || reason == "max_tokens" || reason == "max_output_tokens";
  return SmallCount{at_limit ? std::max(events, record.planned_out.n) : events};
}

double per_later_token(const Sample& s, double until_ms) {
  const double tokens = s.completion.value();
  return tokens >= 2 ? (until_ms - s.first_token_ms) / (tokens - 1) : kUnknown;
}

constexpr std::string_view kPerUser = "tokens/sec/user";
using S = const Sample&;

constexpr auto kRequestMetrics = std::to_array<RequestMetric>({
    // Named and defined as in AIPerf.
    {"time_to_first_token", "ms", [](S s) { return s.first_token_ms; }},
    {"time_to_first_output_token", "ms", [](S s) { return s.first_answer_ms; }},
    {"time_to_second_token", "ms", [](S s) { return s.first_gap_us.value() / 1000; }},
    {"request_latency", "ms", [](S s) { return s.last_token_ms; }},
    {"decode_duration", "ms", [](S s) { return s.last_token_ms - s.first_token_ms; }},
    {"full_decode_duration", "ms", [](S s) { return s.end_ms - s.first_token_ms; }},
    {"inter_token_latency", "ms", [](S s) { return per_later_token(s, s.last_token_ms); }},
    {"full_response_inter_token_latency", "ms", [](S s) { return per_later_token(s, s.end_ms); }},
    {"output_token_throughput_per_user", kPerUser,
     [](S s) { return 1000 / per_later_token(s, s.last_token_ms); }},
    {"full_response_output_token_throughput_per_user", kPerUser,
     [](S s) { return 1000 / per_later_token(s, s.end_ms); }},
    {"e2e_output_token_throughput", kPerUser,
     [](S s) { return 1000 * s.completion.value() / s.last_token_ms; }},
    {"prefill_throughput_per_user", kPerUser,
     [](S s) { return 1000 * s.prompt.value() / s.first_token_ms; }},
    {"input_sequence_length", "tokens", [](S s) { return s.prompt.value(); }},
    {"output_sequence_length", "tokens", [](S s) { return s.completion.value(); }},
    {"output_token_count", "tokens",
     [](S s) { return std::max(s.completion.value() - s.reasoning.value_or(0), 0.0); }},
    {"reasoning_token_count", "tokens", [](S s) { return s.reasoning.value(); }},
    {"usage_prompt_tokens", "tokens", [](S s) { return s.prompt.value(); }},
    {"usage_completion_tokens", "tokens", [](S s) { return s.completion.value(); }},
    {"usage_total_tokens", "tokens", [](S s) { return s.prompt.value() + s.completion.value(); }},
    {"usage_reasoning_tokens", "tokens", [](S s) { return s.reasoning.value(); }},
    {"usage_prompt_cache_read_tokens", "tokens", [](S s) { return s.cached.value(); }},
    {"osl_mismatch_diff_pct", "%",
     [](S s) {
       return 100 * (s.completion.value() - s.planned_out.value()) / s.planned_out.value();
     }},
    {"http_req_connecting", "ms", [](S s) { return s.connecting_us.value_or(0) / 1000; }},
    {"http_req_sending", "ms", [](S s) { return s.sending_us.value() / 1000; }},
    {"http_req_duration", "ms", [](S s) { return s.end_ms; }},
    {"http_req_connection_reused", "ratio", [](S s) { return s.reused_connection ? 1.0 : 0.0; }},
    // Our own.
    {"send_lateness", "ms", [](S s) { return s.late_ms; }},
    {"time_to_first_token_from_due", "ms", [](S s) { return s.late_ms + s.first_token_ms; }},
    {"request_latency_from_due", "ms", [](S s) { return s.late_ms + s.last_token_ms; }},
    {"longest_stall", "ms", [](S s) { return s.longest_gap_us.value() / 1000; }},
    {"prompt_tokens_over_plan", "tokens",
     [](S s) { return s.prompt.value() - s.planned_in.value(); }},
    {"estimated_output_tokens", "tokens",
     [](S s) { return s.completion.known() ? kUnknown : s.estimated_out.value(); }},
});

}  // namespace

SmallCount::SmallCount(std::int64_t n)
    : n_{static_cast<std::int32_t>(
          std::clamp<std::int64_t>(n, -1, std::numeric_limits<std::int32_t>::max()))} {}

Sample::Sample(const Record& record)
    : start{record.reply.start},
      late_ms{to_ms(std::max(start - record.due, Duration{}))},
      first_token_ms{ms_since(start, record.reply.first_token)},
      first_answer_ms{ms_since(start, record.reply.first_answer)},
      last_token_ms{ms_since(start, record.reply.last_token)},
      last_event_ms{ms_since(start, record.reply.last_event.value_or(record.reply.end))},
      end_ms{ms_since(start, record.reply.end)},
      connecting_us{us_since(start, record.reply.connected)},
      sending_us{us_since(start, record.reply.uploaded)},
      prompt{record.reply.usage.prompt},
      completion{record.reply.usage.completion},
      cached{record.reply.usage.cached},
      reasoning{record.reply.usage.reasoning},
      planned_in{record.planned_in.n},
      planned_out{record.planned_out.n},
      estimated_out{estimate_output(record)},
      reusable{record.reusable.n},
      ideal_hits{record.ideal_hits.n},
      blocks{record.blocks.n},
      play{static_cast<std::uint32_t>(record.play ^ (record.play >> 32) * 0x9e3779b1)},
      lane{static_cast<std::uint32_t>(record.lane)},
      idle_s{static_cast<float>(record.idle ? to_seconds(*record.idle) : kUnknown)},
      url{static_cast<std::uint16_t>(record.url)},
      root{record.agent_depth == 0},
      reused_connection{record.reply.reused_connection} {
  const auto& gaps = record.reply.gaps_us;
  if (gaps.empty()) return;
  first_gap_us = SmallCount{std::int64_t{gaps.front()}};
  longest_gap_us = SmallCount{std::int64_t{*std::max_element(gaps.begin(), gaps.end())}};
}

std::span<const RequestMetric> request_metrics() { return kRequestMetrics; }

}  // namespace reprise
