// Replies do not show the time that tiers and transfers took. A replay does, so that it is not
// taken for computation.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "replay/studies/calibration/observed_run.hpp"

namespace reprise {

// Sets each request's `overheads` as `server` has them, when it is sent at its real time.
void mark_overheads(ObservedRun& run, const EngineProfile& server);

// The microseconds for each token from the disk or CPU tier that the marked loads show, beyond the
// other costs of `profile`. None if too few of them had their worker to themselves.
std::optional<double> load_price(std::span<const ObservedRun> runs, const EngineProfile& profile,
                                 bool disk);

// Takes the stalls out of the periods, at `factor` times their marked length.
std::vector<BusyPeriod> without_stalls(std::vector<BusyPeriod> periods, double factor);

// The factor with which the rest of the periods can be fitted best.
double stall_factor(const std::vector<BusyPeriod>& periods, const EngineProfile& profile);

}  // namespace reprise
