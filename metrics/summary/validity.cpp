#include "metrics/summary/validity.hpp"

#include <fmt/core.h>

#include "base/wording.hpp"

namespace reprise {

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

}  // namespace reprise
