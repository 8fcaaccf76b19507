// Where in its trace a lane's first play begins. Equal to the reference harness's for equal seeds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "traces/plan.hpp"

namespace reprise {

// Shares of the recorded time from a trace's first request to its last.
struct StartRange {
  double min = 0;
  double max = 1;
};

// In [0, 1): what NumPy's default generator first gives when seeded from "seed:trace:lane".
double start_draw(std::uint64_t seed, std::string_view trace_id, std::size_t lane);

Duration start_point(const Plan& plan, StartRange range, double draw);

}  // namespace reprise
