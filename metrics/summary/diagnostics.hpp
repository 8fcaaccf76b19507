// What stands beside the headline figures and says how far to trust them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "metrics/records/sample.hpp"

namespace reprise {

// Requests that ended for one cause.
struct FailureGroup {
  Phase phase = Phase::profiling;
  Outcome outcome = Outcome::failed;
  Failure first;  // The others differ at most in numbers and ids.
  std::int64_t count = 0;
};

// The count, the cause and the server's own words, cut after `limit` bytes.
std::string failure_text(const FailureGroup& group, std::size_t limit);

// Of all phases.
struct Connections {
  std::int64_t opened = 0;
  double connecting_ms = 0;  // Summed.
  std::int64_t resends = 0;
};

// Requests in flight inside the window, whatever became of them.
struct InFlight {
  double mean = 0;
  std::int64_t peak = 0;
};

// Tokens credited when they arrived inside the window, a prompt with its reply's first token.
// Requests that the window's end cut are in; failed ones are out.
struct ArrivalRates {
  double input_tokens_per_s = 0;
  double output_tokens_per_s = 0;
  std::int64_t finished_after_window = 0;
};

// Requests belong to the half of the window in which they left.
struct WindowHalf {
  std::optional<double> interactivity_p90;
  std::optional<double> ttft_p90_ms;
  std::optional<double> output_tokens_per_s;  // By arrival.
};

// Requests that stalled or were starved.
struct Stalls {
  std::int64_t requests = 0;
  double longest_s = 0;
  std::int64_t lost_lanes = 0;  // For over half of the window.
  double lost_share = 0;        // Of the time of all lanes in the window.
};

// Planned against counted tokens, over the successes whose usage the server reported.
struct TokenCheck {
  std::int64_t estimated_requests = 0;   // Successes without usage.
  std::int64_t miscounted_requests = 0;  // With a count that cannot be true.
  double planned_prompt = 0;
  double counted_prompt = 0;
  double fixed_overhead = 0;    // What the chat template and the marker add to every prompt.
  double template_tokens = 0;   // Those of all prompts, with what it adds to each message.
  double truncated_tokens = 0;  // Missing from prompts that came out far too short.
  std::optional<double> drift;  // The remaining difference, as a share of the plan.
  double planned_output = 0;
  double counted_output = 0;
  // Off by more than 5% or 50 tokens.
  std::int64_t short_replies = 0;
  std::int64_t long_replies = 0;
};

// Prompt tokens, over the successes at servers that report cache hits.
struct Reuse {
  std::int64_t requests = 0;
  double prompt = 0;
  double reusable = 0;  // The ceiling.
  double cached = 0;
  double recomputed = 0;  // Reusable but not cached, request by request.
};

struct IdleBand {
  std::string_view name;
  double below_s;
};
// By the time since the conversation's previous reply. The first is for requests that had none.
inline constexpr std::array<IdleBand, 6> kIdleBands{{{"first request", 0},
                                                     {"under 1 s", 1},
                                                     {"1 to 10 s", 10},
                                                     {"10 to 60 s", 60},
                                                     {"1 to 5 min", 300},
                                                     {"5 min or more", 1e300}}};

struct CacheCheck {
  // The most that an unlimited cache would have hit of this prompt. A server can hit a little that
  // no plan shows, such as its chat template or a part of a block, and that counts too.
  double ceiling(const Sample& sample) const {
    return std::max(sample.reusable_tokens(), impossible ? 0 : sample.cached.value_or(0));
  }

  bool impossible = false;  // The server's counts are not those of a prefix cache.
  Reuse all;
  Reuse roots;
  Reuse subagents;  // Side chains too.
  std::array<Reuse, kIdleBands.size()> by_idle;
};

struct Diagnostics {
  std::vector<FailureGroup> failures;  // The most frequent first. Cancellations are not among them.
  Connections connections;
  std::optional<InFlight> in_flight;
  std::optional<ArrivalRates> arrivals;
  std::array<WindowHalf, 2> halves;
  std::optional<bool> settled;  // Absent with too few samples to tell.
  Stalls stalls;
  std::int64_t batched_requests = 0;  // Successes that say nothing of gaps between events.
  TokenCheck tokens;
  CacheCheck cache;
};

}  // namespace reprise
