// Text for people. What came from a user or a server stays text wherever it is shown.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

// One line, safe for a terminal: control characters become spaces. Cut after `limit` bytes.
std::string printable(std::string_view text, std::size_t limit = 400);

// Quoted where needed, and never a spreadsheet formula. For text; write numbers as they are.
std::string csv_cell(std::string_view text);

// 1234567.8 -> "1,234,568".
std::string with_commas(double value, int decimals = 0);

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);
std::string replaced(std::string_view text, std::string_view from, std::string_view to);
std::vector<std::string> split(std::string_view text, char separator);

// Aligned columns, the first to the left and the others to the right.
std::string text_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace reprise
