#include "replay/run/live/progress_line.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "metrics/records/record_fields.hpp"

namespace reprise {
namespace {

std::string minutes_and_seconds(Duration time) {
  const auto seconds =
      std::max<std::int64_t>(0, std::chrono::ceil<std::chrono::seconds>(time).count());
  return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
}

}  // namespace

void ProgressLine::count(const Reply& reply, const ScheduleStatus& status) {
  if (is_error(reply.outcome)) {
    ++(status.profiling_start ? errors_ : warmup_errors_);
  } else if (reply.outcome == Outcome::ok && status.profiling_start) {
    ++answered_;
    in_ += reply.usage.prompt.value_or(Tokens{});
    out_ += reply.usage.completion.value_or(Tokens{});
  }
}

std::string ProgressLine::text(Time now, const ScheduleStatus& status) const {
  if (!status.profiling_start) {
    return fmt::format("{} | {} of {} requests | {} in flight | {} errors",
                       status.stage == Stage::priming ? "priming" : "warmup", status.warmup_done,
                       status.warmup_total, status.in_flight, warmup_errors_);
  }
  const Duration elapsed = now - *status.profiling_start;
  const auto rate = [&](Tokens tokens) {
    return with_commas(static_cast<double>(tokens.n) / std::max(to_seconds(elapsed), 1e-3));
  };
  const std::string time = status.stage_end ? minutes_and_seconds(*status.stage_end - now) + " left"
                                            : minutes_and_seconds(elapsed) + " so far";
  return fmt::format("{} {} | {} in flight | {} errors | {} tokens/s, {} out | {} done",
                     status.stage == Stage::profiling ? "profiling" : "draining", time,
                     status.in_flight, errors_, rate(in_ + out_), rate(out_), answered_);
}

}  // namespace reprise
