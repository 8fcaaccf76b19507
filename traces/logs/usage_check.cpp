#include "traces/logs/usage_check.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "base/wording.hpp"

namespace reprise::logs {

std::string Symptom::text() const {
  return fmt::format("{} (first in {})", count_text(count, "request"), printable(first));
}

void UsageCheck::CacheReads::add(Tokens in, Tokens cached, Tokens ours, const std::string& file) {
  const Tokens tolerance = std::max(Tokens{in.n / 20}, kDefaultBlockSize);
  input += in;
  predicted += ours;
  logged += cached;
  ++requests;
  if (ours > cached + tolerance) ++above;
  below.add(ours < cached - tolerance, file);
}

// A provider may read less than was shared, as its cache expires. It cannot read much more.
bool UsageCheck::CacheReads::contradict() const {
  return below.is_common_among(requests) && 4 * (logged - predicted).n > input.n;
}

void UsageCheck::add(Tokens in, Tokens cached, Blocks reused, const std::string& file) {
  for (CacheReads* reads : {&all_, &session_}) {
    reads->add(in, cached, tokens_in(reused, kDefaultBlockSize), file);
  }
  above_input_.add(cached > in, file);
}

void UsageCheck::end_session() {
  in_odd_sessions_.add(session_.contradict(), session_.below.first, session_.below.count);
  session_ = {};
}

void UsageCheck::report_to(ReadReport& report) const {
  if (all_.logged.n == 0) return;
  const auto figure = [](std::int64_t n) { return with_commas(static_cast<double>(n)); };
  report.notes.push_back(fmt::format(
      "{} cache reads: {} tokens predicted, {} logged ({:+.1f}%); of {} requests, {} match to "
      "5% of the input, {} are above and {} below",
      format_, figure(all_.predicted.n), figure(all_.logged.n),
      100.0 * static_cast<double>((all_.predicted - all_.logged).n) /
          static_cast<double>(all_.logged.n),
      figure(all_.requests), figure(all_.requests - all_.above - all_.below.count),
      figure(all_.above), figure(all_.below.count)));
  if (above_input_.count > 0) {
    report.warnings.push_back(fmt::format(
        "{} read more from the cache than their whole input. The log's input count probably "
        "leaves out cached tokens, so the prompts are too short. Add them to it.",
        above_input_.text()));
  } else if (all_.contradict() || in_odd_sessions_.count > 0) {
    report.warnings.push_back(fmt::format(
        "{} read far more from the provider's cache than they share as compiled, so a replay "
        "will hit the cache too seldom. {}",
        (all_.contradict() ? all_.below : in_odd_sessions_).text(), lost_sharing_));
  }
}

}  // namespace reprise::logs
