// Figures as people read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/statistics.hpp"

namespace reprise {

// At least three digits that matter, or "unknown".
std::string figure_text(std::optional<double> value);

// 0.953 -> "95.3%", or "unknown".
std::string share_text(std::optional<double> share);

// "1 play", "1,200 plays".
std::string count_text(std::int64_t count, std::string_view noun);

// That many significant digits, and every digit before the point: 0.140, 12.3, 101,367.
std::string digits_text(double value, int digits = 3);

// The number that digits_text shows. A ratio of these agrees with the values printed beside it.
double as_printed(double value, int digits = 3);

// "12.3 to 45.6", or one number if both read the same.
std::string digits_range_text(double from, double to);

// A ratio: "1.46x", "6.5x".
std::string times_text(double ratio);

// 1234567 -> "1.23M", or "1.23 MB" with the unit "B".
std::string si_text(double value, std::string_view unit = "");

// A row of a table: the label, the value and its interval.
std::vector<std::string> figure_row(std::string label, const Figure& figure, bool share);

// `text` after `label`, broken into lines that fit a terminal and hang under the first.
std::string paragraph(std::string_view label, std::string_view text);

}  // namespace reprise
