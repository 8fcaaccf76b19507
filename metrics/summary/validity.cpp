#include "metrics/summary/validity.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/wording.hpp"
#include "metrics/summary/measurements.hpp"

namespace reprise {
namespace {

constexpr const char* kCoverageReason = "insufficient_profile_metric_coverage";
constexpr const char* kSilenceReason = "server_fell_silent";
constexpr const char* kStallReason = "requests_stalled";
constexpr const char* kStopReason = "stopped_early";
constexpr const char* kOverrideReason = "unsafe_override";

std::string ending_words(const RunInfo& run) {
  if (run.ending == Ending::running) {
    return "The run was killed or is still going; requests then in flight have no record.";
  }
  const std::string how = run.ending == Ending::interrupted ? "interrupted" : "aborted";
  const std::string& why = run.ending_reason.empty() ? how : run.ending_reason;
  return fmt::format("The run {} early: {}{}",
                     run.ending == Ending::stopped_early ? "stopped" : "ended", why,
                     why.ends_with('.') ? "" : ".");
}

// The reference harness's rule: no success began or finished its reply in the last 5%.
bool lacks_coverage(const Measurements& measured, const RunInfo& run) {
  if (run.scenario.empty() || run.window < std::chrono::seconds{900} || !measured.window)
    return false;
  const Time late = measured.window->start + run.window - run.window / 20;
  return std::ranges::none_of(measured.successes, [&](const Sample& s) {
    return s.after(s.completion.value() >= 2 ? s.last_event_ms : s.first_token_ms) >= late;
  });
}

// Unless it lost requests, silence may be mere think time.
bool fell_silent(const Measurements& measured, const RunInfo& run) {
  const RequestCounts& counts = measured.counts;
  const auto lost = static_cast<std::size_t>(counts.cancelled + counts.errors);
  return measured.window && run.window > Duration{} &&
         measured.last_token < measured.window->start + run.window / 2 &&
         2 * lost >= run.concurrency &&
         (counts.cancelled > 0 || 9 * counts.errors > counts.successes);
}

// A lane that waits sends nothing, so a few stalled requests can take much of the load away.
std::optional<std::string> stall_words(const Summary& summary) {
  constexpr double kMostLost = 0.1;
  const Stalls& stalls = summary.diagnostics.stalls;
  const std::string count = count_text(stalls.requests, "request");
  if (!summary.run.open_loop() && stalls.lost_share > kMostLost) {
    return fmt::format(
        "The lanes lost {} of the window to {} that stalled, so the server had less load than the "
        "concurrency says.",
        share_text(stalls.lost_share), count);
  }
  const auto stalled = static_cast<double>(stalls.requests);
  const double share = stalled / (stalled + static_cast<double>(summary.counts.successes));
  if (!summary.run.open_loop() || share <= kMostLost) return std::nullopt;
  return fmt::format("{} of requests stalled, and the figures leave them out.", share_text(share));
}

}  // namespace

std::vector<InvalidReason> reasons_from_counts(std::int64_t successes, std::int64_t errors,
                                               std::int64_t overflows) {
  std::vector<InvalidReason> reasons;
  const auto share = [](std::int64_t part, std::int64_t whole) {
    return ratio(static_cast<double>(part), static_cast<double>(whole)).value_or(0);
  };
  if (successes == 0) {
    reasons.push_back({"no_successful_requests", "No request succeeded in the profiling window."});
  } else if (const double failed = share(errors, successes + errors); failed > 0.1) {
    reasons.push_back(
        {"too_many_failures",
         fmt::format("{} of requests failed, and the figures leave them out. InferenceX "
                     "rejects a run with more than 10%.",
                     share_text(failed))});
  }
  if (const double overflowed = share(overflows, successes + errors + overflows);
      overflowed > 0.01) {
    reasons.push_back({"context_overflow_rate_exceeded",
                       fmt::format("{} of requests overflowed the server's context, and 1% is "
                                   "allowed. Raise its limit, or pass --max-context-length.",
                                   share_text(overflowed))});
  }
  return reasons;
}

std::vector<InvalidReason> invalid_reasons(const Measurements& measured, const Summary& summary) {
  const RunInfo& run = summary.run;
  const RequestCounts& counts = summary.counts;
  std::vector<InvalidReason> reasons;
  const bool stopped = run.ending == Ending::stopped_early;
  const bool overloaded = summary.overloaded();
  if (overloaded && !stopped)
    reasons.push_back({kOverloadReason, summary.sessions->overload_words});
  if (summary.partial() && !stopped) reasons.push_back({"run_cancelled", ending_words(run)});
  if (summary.records_lost > 0) {
    reasons.push_back(
        {"records_incomplete",
         fmt::format(
             "The file of records is cut short: it lacks at least {}. Restore it from a copy.",
             count_text(static_cast<std::int64_t>(summary.records_lost), "record"))});
  }
  for (InvalidReason& reason :
       reasons_from_counts(counts.successes, counts.errors, counts.overflows)) {
    reasons.push_back(std::move(reason));
  }
  const TokenCheck& tokens = summary.diagnostics.tokens;
  if (const auto cut = ratio(tokens.truncated_tokens, tokens.planned_prompt); cut > 0.05) {
    reasons.push_back(
        {"prompts_truncated",
         fmt::format("The server counted {} fewer prompt tokens than were sent, so it seems to cut "
                     "prompts short. Raise its context, or pass --max-context-length.{}",
                     share_text(cut),
                     run.settings.tool_messages ? " Or its chat template leaves tools out." : "")});
  }
  const bool whole = !summary.partial() && summary.records_lost == 0;
  if (whole && lacks_coverage(measured, run)) {
    reasons.push_back({kCoverageReason, "No reply came in the last 5% of the window."});
  }
  if (whole && counts.successes > 0 && fell_silent(measured, run)) {
    reasons.push_back(
        {kSilenceReason,
         "No token came in the second half of the window, and the rates end at the last reply."});
  } else if (const auto words = stall_words(summary);
             words && (whole || stopped) && counts.successes > 0) {
    reasons.push_back({kStallReason, *words});
  }
  if (stopped) reasons.push_back({kStopReason, ending_words(run)});
  // After it, so that the verdict for which the run stopped stands.
  if (overloaded && stopped) reasons.push_back({kOverloadReason, summary.sessions->overload_words});
  if (!run.broken_locks.empty()) {
    reasons.push_back({kOverrideReason, fmt::format("The scenario requires {}.",
                                                    fmt::join(run.broken_locks, "; "))});
  }
  return reasons;
}

bool Summary::usable() const { return valid() || invalid_reasons.front().code == kOverrideReason; }

bool Summary::stopped_early() const {
  return !valid() && invalid_reasons.front().code == kStopReason;
}

int Summary::exit_status() const {
  const bool unserved = std::ranges::any_of(invalid_reasons, [](const InvalidReason& reason) {
    return reason.code == kCoverageReason || reason.code == kSilenceReason;
  });
  return (partial() && !stopped_early()) || counts.successes == 0 || unserved ? 1 : 0;
}

}  // namespace reprise
