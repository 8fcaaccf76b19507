#include "replay/run/live/liveness.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/text.hpp"
#include "replay/run/live/target.hpp"

namespace reprise {

void Liveness::advance(Time now, std::uint64_t events) {
  const Duration passed = now - std::exchange(now_, now);
  if (std::exchange(events_, events) != events) {
    silence_ = {};
    outage_.reset();
  } else if (passed <= 5 * kTick) {
    // After a longer gap the client itself was stopped, and its sockets may still be unread.
    silence_ += passed;
    if (outage_) *outage_ += passed;
  }
}

std::string Liveness::on_tick(Time now, std::uint64_t events, const ScheduleStatus& status) {
  advance(now, events);
  if (status.in_flight == 0) silence_ = {};
  if (status.stage > Stage::warmup || !warmup_grace_ || silence_ <= *warmup_grace_) return {};
  return fmt::format(
      "the server sent no token and no reply for {:g} s (--warmup-grace-period), with {} warmup "
      "requests in flight",
      to_seconds(*warmup_grace_), status.in_flight);
}

std::string Liveness::on_reply(Time now, std::uint64_t events, const Reply& reply, bool oldest) {
  advance(now, events);
  silence_ = {};
  if (reply.headers && !is_unavailable(reply.failure.status)) {
    outage_.reset();
  } else if (reply.outcome == Outcome::failed) {
    const Duration outage = outage_.emplace(outage_.value_or(Duration{}));
    // An earlier request that is still open may be in a long prefill.
    if (outage < outage_limit_ || !oldest) return {};
    return fmt::format("the server has answered nothing for {:.0f} s ({}: {})", to_seconds(outage),
                       reply.failure.type, printable(reply.failure.message));
  }
  return {};
}

}  // namespace reprise
