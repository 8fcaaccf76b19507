#include "base/wording.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"

namespace reprise {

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
