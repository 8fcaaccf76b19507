// Fits the engine's costs to what a client saw of a real server.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/engine/step_cost.hpp"

namespace reprise {

struct SeenRequest {
  Time start;
  Time first_token;
  std::vector<std::uint32_t> gaps_us;  // Between its events.
  Tokens prompt;
  Tokens cached;
  Tokens output;
};

// A stretch of time in which the server was busy, and the work that it did in it.
struct BusyPeriod {
  Work work;
  double seconds = 0;
};

// Of all the requests that one server answered in one run. `profile` gives its batch size and
// speculation.
std::vector<BusyPeriod> busy_periods(std::vector<SeenRequest> requests,
                                     const EngineProfile& profile);

// The step_jitter that the gaps between these requests' events show. 0 if they are too few.
double fit_jitter(std::span<const SeenRequest> requests);

struct CostFit {
  EngineProfile profile;
  double error = 0;  // The periods' absolute errors, as a share of their total time.
};

// A cost of work that no period holds keeps its value in `base`. `periods` must not be empty.
CostFit fit_costs(std::span<const BusyPeriod> periods, const EngineProfile& base);

}  // namespace reprise
