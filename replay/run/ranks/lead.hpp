// Rank 0's side of a run on several ranks. It alone runs the schedule, so start points, warmup,
// the window and the idle cap are those of one process; the lanes' requests are distributed.
#pragma once

#include "replay/run/live/profile.hpp"
#include "replay/run/ranks/ranks.hpp"

namespace reprise {

// Its senders are made when every rank is ready, or throw RunError. `ranks` may be null.
LaneSharing share_lanes(Ranks* ranks);

}  // namespace reprise
