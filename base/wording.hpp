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

// A row of a table: the label, the value and its interval.
std::vector<std::string> figure_row(std::string label, const Figure& figure, bool share);

// `text` after `label`, broken into lines that fit a terminal and hang under the first.
std::string paragraph(std::string_view label, std::string_view text);

}  // namespace reprise
