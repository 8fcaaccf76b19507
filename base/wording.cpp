#include "base/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "base/text.hpp"

namespace reprise {
namespace {

int decimals_for(double value, int digits) {
  if (!std::isnormal(value)) return 0;
  // The exponent after rounding, so that 9.996 is 10.0 and not 10.00.
  const std::string rounded = fmt::format("{:.{}e}", value, digits - 1);
  return std::max(0, digits - 1 - std::atoi(rounded.c_str() + rounded.find('e') + 1));
}

}  // namespace

std::string figure_text(std::optional<double> value) {
  if (!value) return "unknown";
  const double size = std::abs(*value);
  return with_commas(*value, size == 0 || size >= 1000 ? 0 : size >= 10 ? 1 : size >= 1 ? 2 : 3);
}

std::string share_text(std::optional<double> share) {
  return share ? fmt::format("{:.1f}%", 100 * *share) : "unknown";
}

std::string count_text(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(static_cast<double>(count)), noun,
                     count == 1 ? "" : "s");
}

std::string digits_text(double value, int digits) {
  return std::isfinite(value) ? with_commas(value, decimals_for(value, digits)) : "-";
}

double as_printed(double value, int digits) {
  return std::strtod(fmt::format("{:.{}f}", value, decimals_for(value, digits)).c_str(), nullptr);
}

std::string digits_range_text(double from, double to) {
  const std::string low = digits_text(from);
  return low == digits_text(to) ? low : low + " to " + digits_text(to);
}

std::string times_text(double ratio) {
  return digits_text(ratio, ratio >= 2 && ratio < 9.95 ? 2 : 3) + "x";
}

std::string si_text(double value, std::string_view unit) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T", "P"};
  std::size_t power = 0;
  for (; value >= 999.5 && power + 1 < kPrefixes.size(); ++power) value /= 1000;
  return fmt::format("{:.3g}{}{}{}", value, unit.empty() ? "" : " ", kPrefixes[power], unit);
}

std::vector<std::string> figure_row(std::string label, const Figure& figure, bool share) {
  const auto text = share ? share_text : figure_text;
  std::vector<std::string> row{std::move(label), text(figure.value)};
  if (figure.interval) {
    row.push_back(text(figure.interval->low) + " to " + text(figure.interval->high));
  } else if (figure.value) {
    row.emplace_back("too few samples");
  }
  return row;
}

std::string paragraph(std::string_view label, std::string_view text) {
  constexpr std::size_t kIndent = 10;
  constexpr std::size_t kWidth = 100;
  std::string out;
  std::string line = fmt::format("{:<{}}", label, kIndent - 1);
  for (const std::string& word : split(printable(text, 2000), ' ')) {
    if (word.empty()) continue;
    if (line.size() >= kIndent && line.size() + 1 + word.size() > kWidth) {
      out += line + '\n';
      line.assign(kIndent - 1, ' ');
    }
    line += ' ' + word;
  }
  return out + line + '\n';
}

}  // namespace reprise
