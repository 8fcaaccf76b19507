// A reply counts hits in a CPU or disk tier like any other. These tell them apart, so that the wait
// for a load is not taken for computation.
#pragma once

#include <optional>
#include <span>

#include "replay/studies/calibration/observed_run.hpp"

namespace reprise {

// Sets each request's `loaded` as a replay on `server` has it.
void mark_loads(ObservedRun& run, const EngineProfile& server);

// The cpu_us_per_token that the marked loads show beyond the other costs of `profile`. None if too
// few of them had the server to themselves.
std::optional<double> load_price(std::span<const ObservedRun> runs, const EngineProfile& profile);

}  // namespace reprise
