// Drives a schedule by the real clock.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "replay/net/scraper.hpp"
#include "replay/run/live/senders.hpp"
#include "replay/run/workload/recorder.hpp"

namespace reprise {

using MakeSenders = std::function<std::unique_ptr<Senders>(Senders::Events)>;

// Returns when the run has ended, in whatever way, and every request has its record.
// The first SIGINT or SIGTERM ends it after a brief drain, and a second ends the process.
// `scraper` may be null.
void drive_live(IoContext& loop, Recorder& recorder, const RequestMaker& requests,
                std::optional<Duration> warmup_grace, ServerScraper* scraper,
                const MakeSenders& make_senders);

}  // namespace reprise
