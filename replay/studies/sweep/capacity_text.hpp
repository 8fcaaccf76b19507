#pragma once

#include <string>

#include "replay/studies/sweep/sweep_result.hpp"

namespace reprise {

// The capacity of a series, and what broke beyond it.
std::string verdict_text(const SweepSeries& series, const Slo& slo);

// Empty unless noise, or the lack of intervals, leaves that capacity open to doubt.
std::string doubt_text(const SweepSeries& series);

}  // namespace reprise
