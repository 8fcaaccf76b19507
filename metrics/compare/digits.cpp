#include "metrics/compare/digits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/text.hpp"

namespace reprise {
namespace {

int figure_decimals(double value, int digits) {
  // The exponent after rounding, so that 9.996 is 10.0 and not 10.00.
  const std::string rounded = fmt::format("{:.{}e}", value, digits - 1);
  return !std::isnormal(value)
             ? 0
             : std::max(0, digits - 1 - std::atoi(rounded.c_str() + rounded.find('e') + 1));
}

}  // namespace

std::string digits_text(double value, int digits) {
  return std::isfinite(value) ? with_commas(value, figure_decimals(value, digits)) : "-";
}

double as_printed(double value, int digits) {
  return std::strtod(fmt::format("{:.{}f}", value, figure_decimals(value, digits)).c_str(),
                     nullptr);
}

}  // namespace reprise
