// Fits the engine's costs to what a client saw of a real server.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/engine/sequence.hpp"
#include "replay/engine/step_cost.hpp"

namespace reprise {

struct SeenRequest {
  Time start;  // When it reached the engine.
  Time first_token;
  std::vector<std::uint32_t> gaps_us;  // Between its events.
  Tokens prompt;
  Tokens cached;
  Tokens output;
  Overheads overheads;
  std::size_t rank = 0;  // Among workers that step together.
};

Time last_token_of(const SeenRequest& request);

// A stretch of time in which the server was busy, and the work that it did in it.
struct BusyPeriod {
  Work work;
  double seconds = 0;
  double weight = 1;         // Of its squared error.
  double stall_seconds = 0;  // Part of `seconds`, until it is taken out for a fit.
  bool unclear = false;  // Its work does not explain it, as where a load or a rank ran beside it.
};

void add_work(Work& sum, const Work& work, double times);

// Of all the requests that one server answered in one run. `profile` gives its batch size and
// speculation. Workers that step together count as one. Of several `workers` that cannot be told
// apart, each is taken to do an even share.
std::vector<BusyPeriod> busy_periods(std::vector<SeenRequest> requests,
                                     const EngineProfile& profile, std::int64_t workers = 1);

// The step_jitter that the gaps between these requests' events show. 0 if they are too few.
double fit_jitter(std::span<const SeenRequest> requests);

// The costs, none negative, that best explain the periods' lengths. A cost of work that no period
// holds keeps its value.
EngineProfile least_squares(std::span<const BusyPeriod> periods, EngineProfile profile);

// To four digits.
EngineProfile with_rounded_costs(EngineProfile profile);

struct CostFit {
  EngineProfile profile;
  double error = 0;  // The periods' absolute errors, as a share of their total time.
};

// Sets the weights itself. `periods` must not be empty.
CostFit fit_costs(const std::vector<BusyPeriod>& periods, const EngineProfile& base);

}  // namespace reprise
