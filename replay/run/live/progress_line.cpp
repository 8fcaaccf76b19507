#include "replay/run/live/progress_line.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "metrics/records/record_fields.hpp"
#include "metrics/records/sample.hpp"

namespace reprise {
namespace {

std::string minutes_and_seconds(Duration time) {
  const auto seconds =
      std::max<std::int64_t>(0, std::chrono::ceil<std::chrono::seconds>(time).count());
  return fmt::format("{}:{:02}", seconds / 60, seconds % 60);
}

}  // namespace

void ProgressLine::count(const Record& record, const ScheduleStatus& status) {
  const Reply& reply = record.reply;
  if (is_error(reply.outcome)) {
    ++(status.profiling_start ? errors_ : warmup_errors_);
  } else if (reply.outcome == Outcome::ok && status.profiling_start) {
    ++answered_;
    const Sample sample{record};
    input_tokens_ += sample.input_tokens();
    output_tokens_ += sample.output_tokens();
  }
}

std::string ProgressLine::text(Time now, const ScheduleStatus& status, Duration silence) const {
  std::string in_flight = fmt::format("{} in flight", status.in_flight);
  if (silence >= std::chrono::seconds{10})
    in_flight += ", no token for " + minutes_and_seconds(silence);
  if (!status.profiling_start) {
    return fmt::format("{} | {} of {} requests | {} | {} errors",
                       status.stage == Stage::priming ? "priming" : "warmup", status.warmup_done,
                       status.warmup_total, in_flight, warmup_errors_);
  }
  const Duration elapsed = now - *status.profiling_start;
  const auto rate = [&](double tokens) {
    return with_commas(tokens / std::max(to_seconds(elapsed), 1e-3));
  };
  const std::string time = status.stage_end ? minutes_and_seconds(*status.stage_end - now) + " left"
                                            : minutes_and_seconds(elapsed) + " so far";
  return fmt::format("{} {} | {} | {} errors | {} tokens/s, {} out | {} done",
                     status.stage == Stage::profiling ? "profiling" : "draining", time, in_flight,
                     errors_, rate(input_tokens_ + output_tokens_), rate(output_tokens_),
                     answered_);
}

}  // namespace reprise
