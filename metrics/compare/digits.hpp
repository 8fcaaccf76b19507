// Values to a fixed precision, so that ratios of them can be checked by hand.
#pragma once

#include <string>

namespace reprise {

// That many significant digits, and every digit before the point: 0.140, 12.3, 101,367.
std::string digits_text(double value, int digits = 3);

// The number that digits_text shows. A ratio of these agrees with the values printed beside it.
double as_printed(double value, int digits = 3);

}  // namespace reprise
