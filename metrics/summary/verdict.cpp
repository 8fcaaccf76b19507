// Whether a run is valid, and what its reader must be warned of.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "metrics/summary/measurements.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;

constexpr const char* kCoverageReason = "insufficient_profile_metric_coverage";

double share_of(std::int64_t part, std::int64_t whole) {
  return ratio(static_cast<double>(part), static_cast<double>(whole)).value_or(0);
}

// No success began or finished its reply in the last `percent` of the window.
bool fell_silent(const Measurements& measured, const RunInfo& run, int percent = 5) {
  if (run.ending != Ending::completed || run.window == 0s || !measured.window) return false;
  const Time late = measured.window->start + run.window - run.window / 100 * percent;
  return std::ranges::none_of(measured.successes, [&](const Sample& s) {
    return time_after(s, s.completion.value() >= 2 ? s.last_event_ms : s.first_token_ms) >= late;
  });
}

// Without these, silence may be mere think time.
bool lost_requests(const RequestCounts& counts) {
  return counts.cancelled > 0 || share_of(counts.errors, counts.successes + counts.errors) > 0.1;
}

bool coverage_is_a_rule(const RunInfo& run) { return !run.scenario.empty() && run.window >= 900s; }

std::string ending_words(const RunInfo& run) {
  if (run.ending == Ending::running) {
    return "The run was killed or is still going; requests then in flight have no record.";
  }
  const std::string how = run.ending == Ending::interrupted ? "interrupted" : "aborted";
  const std::string& why = run.ending_reason.empty() ? how : run.ending_reason;
  return fmt::format("The run ended early: {}{}", why, why.ends_with('.') ? "" : ".");
}

std::vector<InvalidReason> invalid_reasons(const Measurements& measured, const RunInfo& run) {
  const RequestCounts& counts = measured.counts;
  std::vector<InvalidReason> reasons;
  if (run.ending != Ending::completed) {
    reasons.push_back({"run_cancelled", ending_words(run)});
  } else if (measured.cut) {
    reasons.push_back({"records_incomplete", "The file of records is cut short."});
  }
  if (counts.successes == 0) {
    reasons.push_back({"no_successful_requests", "No request succeeded in the profiling window."});
  }
  if (!run.broken_locks.empty()) {
    reasons.push_back({"unsafe_override", fmt::format("The scenario requires {}.",
                                                      fmt::join(run.broken_locks, "; "))});
  }
  const double overflowed =
      share_of(counts.overflows, counts.successes + counts.errors + counts.overflows);
  if (overflowed > 0.01) {
    reasons.push_back({"context_overflow_rate_exceeded",
                       fmt::format("{} of requests overflowed the server's context, and 1% is "
                                   "allowed. Raise its limit, or pass --max-context-length.",
                                   share_text(overflowed))});
  }
  if (coverage_is_a_rule(run) && fell_silent(measured, run)) {
    reasons.push_back({kCoverageReason, "No reply came in the last 5% of the window."});
  }
  const auto lost = static_cast<std::size_t>(counts.cancelled + counts.errors);
  if (counts.successes > 0 && 2 * lost >= run.concurrency && lost_requests(counts) &&
      fell_silent(measured, run, 50)) {
    reasons.push_back({"server_fell_silent",
                       "No request succeeded in the second half of the window, and the rates end "
                       "at the last that did."});
  }
  return reasons;
}

// The delay from which the client's slowness shows in the figures: 5% of a typical TTFT.
double tolerated_delay_ms(const Summary& summary) {
  return std::clamp(0.05 * summary.headline.ttft_p50_ms.value.value_or(0), 10.0, 100.0);
}

// What the least punctual 1% of requests were late by, if that matters.
std::optional<double> notable_lateness_ms(const Summary& summary) {
  const Distribution* late = summary.metric("send_lateness");
  if (late == nullptr || late->p(99) <= 2 * tolerated_delay_ms(summary)) return std::nullopt;
  return late->p(99);
}

// Agents wait for no lane, so lateness beyond a burst means that the client's queue grew.
bool fell_behind(const Summary& summary) {
  if (summary.run.fixed_length() || summary.run.open_loop()) return false;
  return summary.metric("send_lateness")->p(90) > 2 * tolerated_delay_ms(summary);
}

// Empty unless the client was the limit.
std::string client_limit(const Summary& summary) {
  if (!summary.run.client) return {};
  const ClientLoad& client = *summary.run.client;
  std::vector<std::string> signs;
  if (client.busiest_thread_cpu >= 0.9) {
    signs.push_back("its busiest thread used " + share_text(client.busiest_thread_cpu) +
                    " of a core");
  }
  if (const double lag = to_ms(client.loop_lag_p99); lag > tolerated_delay_ms(summary)) {
    signs.push_back("its event loop lagged " + figure_text(lag) + " ms at P99");
  }
  // Requests also leave late when they wait for a free lane, but then the loop never stalls.
  const std::optional<double> late = notable_lateness_ms(summary);
  if (late && (!signs.empty() || to_ms(client.loop_lag_max) >= *late / 2 || fell_behind(summary))) {
    signs.push_back("requests left " + figure_text(late) + " ms late at P99");
  }
  if (signs.empty()) return {};
  return fmt::format(
      "The client was the limit: {}. The server may be faster than shown. {}",
      fmt::join(signs, ", "),
      client.busiest_thread_cpu >= 0.6
          ? fmt::format("Raise --threads (now {}) on a machine with more cores, or spread the "
                        "lanes over machines with mpirun.",
                        client.threads)
          : "Give the client cores that nothing else uses; then raise --threads, or use mpirun.");
}

void warn_of_delays(Summary& summary) {
  if (std::string limit = client_limit(summary); !limit.empty()) {
    summary.client_limited = true;
    summary.warnings.push_back(std::move(limit));
  } else if (const auto late = notable_lateness_ms(summary)) {
    const Distribution* from_due = summary.metric("time_to_first_token_from_due");
    summary.warnings.push_back(fmt::format(
        "Requests left {} ms after they were due at P99. From the due time, TTFT P99 is {} ms.",
        figure_text(late), from_due != nullptr ? figure_text(from_due->p(99)) : "unknown"));
  } else if (summary.run.client && summary.run.client->loop_lag_max > 500ms) {
    summary.warnings.push_back(
        fmt::format("The client stood still for up to {} ms, which the slowest requests include.",
                    figure_text(to_ms(summary.run.client->loop_lag_max))));
  }
}

void warn_of_failures(const Measurements& measured, Summary& summary) {
  const RequestCounts& counts = summary.counts;
  const double failed = share_of(counts.errors, counts.successes + counts.errors);
  if (failed > 0.1 && counts.successes > 0) {
    summary.warnings.push_back(
        fmt::format("{} of requests failed, and the figures leave them out. InferenceX rejects a "
                    "run with more than 10%.",
                    share_text(failed)));
  }
  if (!coverage_is_a_rule(summary.run) && lost_requests(counts) &&
      fell_silent(measured, summary.run)) {
    summary.warnings.emplace_back(
        "No reply came in the last 5% of the window, so the server may have hung. The rates above "
        "end at its last reply.");
  }
  const double cut = share_of(counts.cancelled, counts.successes + counts.cancelled);
  if (cut > 0.05 && !summary.partial()) {
    summary.warnings.push_back(
        fmt::format("The window's end cancelled {} of requests, and the figures lack these slow "
                    "ones. Raise --benchmark-duration or --benchmark-grace-period.",
                    share_text(cut)));
  }
}

void warn_of_buffering(const Measurements& measured, Summary& summary) {
  constexpr double kFewestTokens = 8;
  constexpr double kLeastMsPerToken = 0.02;  // No engine decodes 50,000 tokens/s for one user.
  std::int64_t long_enough = 0;
  std::int64_t at_once = 0;
  for (const Sample& sample : measured.successes) {
    if (sample.output_tokens() < kFewestTokens) continue;
    ++long_enough;
    const double spread = sample.last_token_ms - sample.first_token_ms;
    at_once += spread < kLeastMsPerToken * sample.output_tokens() ? 1 : 0;
  }
  if (share_of(at_once, long_enough) <= 0.5 || summary.run.simulated) return;
  summary.warnings.push_back(fmt::format(
      "{} of replies arrived all at once, so interactivity and TTFT are not the engine's. Turn off "
      "buffering in any gateway or proxy before it.",
      share_text(share_of(at_once, long_enough))));
}

// Both make the time from the first token to the end of the body other than that of decoding.
void warn_of_untimed_spans(const Measurements& measured, Summary& summary) {
  const auto share_where = [&](const auto& holds) {
    return share_of(std::ranges::count_if(measured.successes, holds), summary.counts.successes);
  };
  const double hidden = share_where([](const Sample& s) {
    return s.reasoning.value_or(0) > 0.1 * s.output_tokens() &&
           s.first_answer_ms == s.first_token_ms;
  });
  if (hidden > 0.1) {
    summary.warnings.push_back(
        fmt::format("{} of replies count reasoning tokens but streamed none. If the server hides "
                    "its reasoning, "
                    "interactivity and TTFT are both too high.",
                    share_text(hidden)));
  }
  const double lingering = share_where([](const Sample& s) {
    return s.end_ms - s.last_event_ms > std::max(50.0, 0.1 * (s.last_event_ms - s.first_token_ms));
  });
  if (lingering > 0.1) {
    summary.warnings.push_back(fmt::format(
        "{} of replies ended long after their last event, and interactivity includes that wait. "
        "inter_token_latency leaves it out.",
        share_text(lingering)));
  }
}

void warn_of_tokens(Summary& summary) {
  const TokenCheck& tokens = summary.diagnostics.tokens;
  const std::int64_t counted = summary.counts.successes - tokens.estimated_requests;
  if (tokens.estimated_requests > 0) {
    summary.warnings.push_back(
        fmt::format("The server reported no usage for {} of {}: their token counts are estimates, "
                    "from the plan and the number of stream events.",
                    with_commas(static_cast<double>(tokens.estimated_requests)),
                    count_text(summary.counts.successes, "request")));
  }
  if (share_of(tokens.short_replies + tokens.long_replies, counted) > 0.01) {
    summary.warnings.push_back(fmt::format(
        "The server did not keep to the output length on {} of requests: {} tokens for {} asked. "
        "{}",
        share_text(share_of(tokens.short_replies + tokens.long_replies, counted)),
        with_commas(tokens.counted_output), with_commas(tokens.planned_output),
        tokens.short_replies >= tokens.long_replies
            ? "Check that it honours ignore_eos, and that its context has room for the replies."
            : "It may know only max_tokens: pass --use-legacy-max-tokens."));
  }
  if (tokens.drift && std::abs(*tokens.drift) > 0.02) {
    summary.warnings.push_back(fmt::format(
        "The server counted {} {} prompt tokens than planned, beyond a fixed {} per request. Check "
        "that --tokenizer is the model's own{}.",
        share_text(std::abs(*tokens.drift)), *tokens.drift > 0 ? "more" : "fewer",
        with_commas(tokens.fixed_overhead),
        *tokens.drift > 0 ? "; a chat template also adds to every message"
                          : ", and that the server does not truncate prompts"));
  }
}

void warn_of_cache(Summary& summary) {
  constexpr double kFarBelow = 0.1;  // Of the prompt tokens.
  const CacheCheck& cache = summary.diagnostics.cache;
  const bool by_usage = cache.all.prompt > 0;
  const auto observed = by_usage ? summary.headline.cache_hit.value : summary.server.cache_hit;
  const auto reusable =
      by_usage ? ratio(cache.all.reusable, cache.all.prompt) : cache.reusable_share;
  if (observed && reusable && *reusable - *observed > kFarBelow) {
    summary.warnings.push_back(fmt::format(
        "Cache hits are far below what was reusable: {} against {}. {}", share_text(observed),
        share_text(reusable),
        *observed < 0.01 ? "Check that prefix caching is on."
                         : "The cache is too small for this many sessions, or a router sends a "
                           "session's turns to different workers."));
  }
  const std::int64_t counted =
      summary.counts.successes - summary.diagnostics.tokens.estimated_requests;
  if (by_usage && cache.all.requests < counted) {
    summary.warnings.push_back(
        fmt::format("Only some of the servers report cache hits: the observed rate is that of {}.",
                    count_text(cache.all.requests, "request")));
  }
}

void warn_of_change(Summary& summary) {
  if (summary.diagnostics.settled.value_or(true)) return;
  const auto& [first, second] = summary.diagnostics.halves;
  summary.warnings.push_back(fmt::format(
      "The run had not settled. From the first half of the window to the second, P90 interactivity "
      "went from {} to {}, output tokens/s from {} to {} and TTFT P90 from {} to {} ms.",
      figure_text(first.interactivity_p90), figure_text(second.interactivity_p90),
      figure_text(first.output_tokens_per_s), figure_text(second.output_tokens_per_s),
      figure_text(first.ttft_p90_ms), figure_text(second.ttft_p90_ms)));
}

}  // namespace

void judge(const Measurements& measured, Summary& summary) {
  summary.invalid_reasons = invalid_reasons(measured, summary.run);
  warn_of_delays(summary);
  warn_of_buffering(measured, summary);
  warn_of_untimed_spans(measured, summary);
  warn_of_failures(measured, summary);
  warn_of_tokens(summary);
  warn_of_cache(summary);
  warn_of_change(summary);
  if (measured.cut) summary.warnings.emplace_back("The last record is unfinished and is left out.");
  summary.warnings.insert(summary.warnings.end(), summary.run.notes.begin(),
                          summary.run.notes.end());
}

bool Summary::usable() const {
  return std::ranges::all_of(invalid_reasons, [](const InvalidReason& reason) {
    return reason.code == "unsafe_override";
  });
}

int Summary::exit_status() const {
  const bool silent =
      std::ranges::count(invalid_reasons, kCoverageReason, &InvalidReason::code) > 0;
  return partial() || counts.successes == 0 || silent ? 1 : 0;
}

}  // namespace reprise
