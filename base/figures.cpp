#include "base/figures.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/text.hpp"

namespace reprise {
namespace {

int figure_decimals(double value) {
  // The exponent after rounding, so that 9.996 is 10.0 and not 10.00.
  const std::string rounded = fmt::format("{:.2e}", value);
  return value == 0 ? 0 : std::max(0, 2 - std::atoi(rounded.c_str() + rounded.find('e') + 1));
}

}  // namespace

std::string figure_text(double value) {
  return std::isfinite(value) ? with_commas(value, figure_decimals(value)) : "-";
}

double as_printed(double value) {
  return std::strtod(fmt::format("{:.{}f}", value, figure_decimals(value)).c_str(), nullptr);
}

}  // namespace reprise
