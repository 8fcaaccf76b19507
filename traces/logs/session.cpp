#include "traces/logs/session.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace reprise::logs {
namespace {

// Holds the sharing that we inferred against the cache reads that the provider reported.
class CacheCheck {
 public:
  void add(const Call& call, Blocks reused) {
    const Tokens predicted = tokens_in(reused, kDefaultBlockSize);
    const Tokens tolerance = std::max(Tokens{call.in.n / 20}, kDefaultBlockSize);
    predicted_ += predicted;
    logged_ += call.cached;
    ++requests_;
    if (predicted > call.cached + tolerance) ++above_;
    if (predicted < call.cached - tolerance) ++below_;
  }

  void note(std::string_view format, ReadReport& report) const {
    if (logged_.n == 0) return;
    const auto figure = [](std::int64_t n) { return with_commas(static_cast<double>(n)); };
    report.notes.push_back(fmt::format(
        "{} cache reads: {} tokens predicted, {} logged ({:+.1f}%); of {} requests, {} match to "
        "5% of the input, {} are above and {} below",
        format, figure(predicted_.n), figure(logged_.n),
        100.0 * static_cast<double>((predicted_ - logged_).n) / static_cast<double>(logged_.n),
        figure(requests_), figure(requests_ - above_ - below_), figure(above_), figure(below_)));
  }

 private:
  Tokens predicted_;
  Tokens logged_;
  std::int64_t requests_ = 0;
  std::int64_t above_ = 0;
  std::int64_t below_ = 0;
};

}  // namespace

void add_sessions(std::vector<Thread> threads, std::string_view format, ReadContext& context) {
  CacheCheck check;
  for (Session& session : link_threads(std::move(threads), context.report)) {
    const Prefixes prefixes = share_prefixes(session);
    for (std::size_t call = 0; call < session.calls.size(); ++call) {
      check.add(session.calls[call], prefixes.reused[call]);
    }
    context.add(to_trace(std::move(session), prefixes, context.report));
  }
  check.note(format, context.report);
}

}  // namespace reprise::logs
