// Decides when a live run gives up on its server, by tokens as they arrive. It is told the time.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/reply.hpp"
#include "replay/schedule/schedule.hpp"

namespace reprise {

// Its calls return the reason to abort the run, or nothing.
class Liveness {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds{100};

  Liveness(Duration outage_limit, std::optional<Duration> warmup_grace)
      : outage_limit_{outage_limit}, warmup_grace_{warmup_grace} {}

  // `events` counts the content events of all requests so far. A ping is none.
  std::string on_tick(Time now, std::uint64_t events, const ScheduleStatus& status);

  // `oldest` says that no earlier request is still open.
  std::string on_reply(Time now, std::uint64_t events, const Reply& reply, bool oldest);

  // For how long requests have been in flight without a token or a reply.
  Duration silence() const { return silence_; }

 private:
  void advance(Time now, std::uint64_t events);

  Duration outage_limit_;
  std::optional<Duration> warmup_grace_;
  Time now_;
  std::uint64_t events_ = 0;
  Duration silence_{};
  std::optional<Duration> outage_;  // Since the first failure after the last sign of life.
};

}  // namespace reprise
