#include "metrics/summary/diagnostics.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/percentile.hpp"
#include "base/text.hpp"
#include "metrics/summary/measurements.hpp"

namespace reprise {
namespace {

InFlight measure_in_flight(const Measurements& measured, const Window& window) {
  std::vector<Time> starts;
  std::vector<Time> ends;
  starts.reserve(measured.successes.size() + measured.unsuccessful.size());
  ends.reserve(starts.capacity());
  double busy_s = 0;
  const auto add = [&](Time start, Time end) {
    start = std::max(start, window.start);
    end = std::min(end, window.end);
    if (start >= end) return;
    starts.push_back(start);
    ends.push_back(end);
    busy_s += to_seconds(end - start);
  };
  for (const Sample& s : measured.successes) add(s.start, time_after(s, s.end_ms));
  for (const auto& [start, end] : measured.unsuccessful) add(start, end);
  std::sort(starts.begin(), starts.end());
  std::sort(ends.begin(), ends.end());

  InFlight result{busy_s / window.seconds()};
  auto ended = ends.begin();
  for (auto start = starts.begin(); start != starts.end(); ++start) {
    while (*ended <= *start) ++ended;
    result.peak = std::max(result.peak, (start - starts.begin() + 1) - (ended - ends.begin()));
  }
  return result;
}

// An event of a cancelled request is taken to hold as many tokens as those of the successes did.
std::array<double, 2> arrived_output(const Measurements& measured) {
  double tokens = 0;
  for (const Sample& sample : measured.successes) tokens += sample.output_tokens();
  const double per_event = ratio(tokens, static_cast<double>(measured.content_events)).value_or(1);
  const auto in = [&](const Arrived& half) {
    return half.output_tokens + half.cancelled_events * per_event;
  };
  return {in(measured.arrived[0]), in(measured.arrived[1])};
}

WindowHalf measure_half(const Measurements& measured, const Window& window, bool second) {
  const auto p90 = [&](const auto& of) -> std::optional<double> {
    const std::vector<double> values = measured.sorted(
        [&](const Sample& s) { return (s.start >= window.middle()) == second ? of(s) : kUnknown; });
    if (values.empty()) return std::nullopt;
    return percentile(values, 0.9);
  };
  return {.interactivity_p90 = ratio(1000, p90(full_response_itl_ms).value_or(0)),
          .ttft_p90_ms = p90([](const Sample& s) { return s.first_token_ms; })};
}

// The difference of two halves is twice as uncertain as the whole, so chance explains up to the
// width of the whole's interval.
std::optional<bool> has_settled(const std::array<WindowHalf, 2>& halves, const Headline& headline) {
  constexpr double kNegligible = 0.1;
  std::optional<bool> settled;
  const auto check = [&](std::optional<double> WindowHalf::*member, const Figure& whole) {
    const auto& first = halves[0].*member;
    const auto& second = halves[1].*member;
    if (!first || !second || !whole.interval) return;
    const double allowed =
        std::max(whole.interval->high - whole.interval->low, kNegligible * *whole.value);
    settled = settled.value_or(true) && std::abs(*first - *second) <= allowed;
  };
  check(&WindowHalf::interactivity_p90, headline.interactivity_p90);
  check(&WindowHalf::ttft_p90_ms, headline.ttft_p90_ms);
  check(&WindowHalf::output_tokens_per_s, headline.output_tokens_per_s);
  return settled;
}

TokenCheck check_tokens(const Measurements& measured) {
  // More than this on every prompt is no chat template.
  constexpr double kMostOverhead = 512;
  TokenCheck check;
  double least_extra = kMostOverhead;
  double counted = 0;
  for (const Sample& s : measured.successes) {
    if (s.estimated()) {
      ++check.estimated_requests;
      continue;
    }
    ++counted;
    check.planned_prompt += s.planned_in.value();
    check.counted_prompt += s.prompt.value();
    least_extra = std::min(least_extra, s.prompt.value() - s.planned_in.value());
    check.planned_output += s.planned_out.value();
    check.counted_output += s.completion.value();
    const double extra = s.completion.value() - s.planned_out.value();
    if (std::abs(extra) > std::min(0.05 * s.planned_out.value(), 50.0)) {
      ++(extra < 0 ? check.short_replies : check.long_replies);
    }
  }
  if (counted > 0) check.fixed_overhead = std::max(least_extra, 0.0);
  check.drift = ratio(check.counted_prompt - check.planned_prompt - counted * check.fixed_overhead,
                      check.planned_prompt);
  return check;
}

std::size_t idle_band(const Sample& sample) {
  if (std::isnan(sample.idle_s)) return 0;
  std::size_t band = 1;
  while (sample.idle_s >= kIdleBands[band].below_s) ++band;
  return band;
}

CacheCheck check_cache(const Measurements& measured) {
  CacheCheck check;
  double reusable = 0;
  double prompt = 0;
  for (const Sample& s : measured.successes) {
    reusable += s.reusable.value_or(0);
    prompt += s.input_tokens();
    if (!measured.reports_cache(s)) continue;
    // A server that counts fewer tokens than were planned cannot have reused more than it counts.
    const double could = std::min(s.reusable.value_or(0), s.prompt.value());
    for (Reuse* reuse :
         {&check.all, s.root ? &check.roots : &check.subagents, &check.by_idle[idle_band(s)]}) {
      ++reuse->requests;
      reuse->prompt += s.prompt.value();
      reuse->reusable += could;
      reuse->cached += s.cached.value_or(0);
      reuse->recomputed += std::max(could - s.cached.value_or(0), 0.0);
    }
  }
  check.reusable_share = ratio(std::min(reusable, prompt), prompt);
  return check;
}

}  // namespace

std::string failure_text(const FailureGroup& group, std::size_t limit) {
  const Failure& failure = group.first;
  std::string text = fmt::format("{} x {}", with_commas(static_cast<double>(group.count)),
                                 printable(failure.type, 60));
  if (failure.status != 0) text += fmt::format(" (HTTP {})", failure.status);
  if (group.phase == Phase::warmup) text += " in warmup";
  if (!failure.message.empty()) text += fmt::format(": \"{}\"", printable(failure.message, limit));
  return text;
}

Diagnostics diagnose(const Measurements& measured, const Headline& headline) {
  Diagnostics result{.connections = measured.connections,
                     .tokens = check_tokens(measured),
                     .cache = check_cache(measured)};
  for (const auto& [key, group] : measured.failures) result.failures.push_back(group);
  std::ranges::stable_sort(result.failures, std::greater{}, &FailureGroup::count);
  if (!measured.window) return result;

  const Window& window = *measured.window;
  result.in_flight = measure_in_flight(measured, window);
  const std::array<double, 2> output = arrived_output(measured);
  result.arrivals = ArrivalRates{
      (measured.arrived[0].input_tokens + measured.arrived[1].input_tokens) / window.seconds(),
      (output[0] + output[1]) / window.seconds(),
      std::ranges::count_if(measured.successes,
                            [&](const Sample& s) { return time_after(s, s.end_ms) > window.end; })};
  for (std::size_t half = 0; half < 2; ++half) {
    result.halves[half] = measure_half(measured, window, half == 1);
    result.halves[half].output_tokens_per_s = output[half] / (window.seconds() / 2);
  }
  result.settled = has_settled(result.halves, headline);
  return result;
}

}  // namespace reprise
