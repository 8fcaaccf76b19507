#pragma once

#include "metrics/summary/summary.hpp"

namespace reprise {

// Of a simulated run whose profile is an estimate, fitted badly, or fitted to a far smaller load.
void warn_of_extrapolation(Summary& summary);

// The label of a profile with this estimate_error.
std::string estimate_text(double error);

}  // namespace reprise
