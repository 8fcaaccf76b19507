// Measured values as people read them.
#pragma once

#include <string>

namespace reprise {

// Three significant digits, and every digit before the point: 0.140, 12.3, 101,367.
std::string figure_text(double value);

// The number that figure_text shows. A ratio of these agrees with the values printed beside it.
double as_printed(double value);

}  // namespace reprise
