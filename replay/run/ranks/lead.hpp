// Rank 0's side of a run on several ranks. It alone runs the schedule, so start points, warmup,
// the window and the idle cap are those of one process; the lanes' requests are dealt out.
#pragma once

#include <memory>

#include "replay/run/live/senders.hpp"
#include "replay/run/ranks/ranks.hpp"
#include "replay/run/recorder.hpp"

namespace reprise {

// Returns when every rank is ready. Rank 0 sends its own share through `own`. Throws RunError.
std::unique_ptr<Senders> make_rank_senders(Ranks& ranks, EventLoop& loop, const Recorder& recorder,
                                           std::uint64_t text_seed, std::unique_ptr<Senders> own,
                                           Senders::Events events);

}  // namespace reprise
