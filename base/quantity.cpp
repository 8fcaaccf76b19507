#include "base/quantity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <initializer_list>

#include "base/error.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

struct Suffix {
  std::string_view name;
  double factor;
};

constexpr double kMostSeconds = 1e9;

InputError above_limit(std::string_view typed, double limit) {
  return {fmt::format("\"{}\" is above the limit of {:g}", printable(typed), limit),
          "Give a smaller value."};
}

double scaled(std::string_view typed, std::initializer_list<Suffix> suffixes, double limit,
              const std::string& kind, const std::string& examples) {
  const std::string text = lower_case(trimmed(typed));
  double value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  for (const Suffix& suffix : suffixes) {
    if (error != std::errc{} || trimmed(rest) != suffix.name || !(value >= 0)) continue;
    if (value * suffix.factor <= limit) return value * suffix.factor;
    throw above_limit(typed, limit);
  }
  throw InputError{fmt::format("\"{}\" is not {}", printable(typed), kind),
                   "Write it like " + examples + "."};
}

}  // namespace

double parse_number(std::string_view text) {
  return scaled(text, {{"", 1}}, 1e18, "a number of 0 or more", "3 or 2.5");
}

double parse_fraction(std::string_view text) {
  return scaled(text, {{"", 1}, {"%", 0.01}}, 1, "a fraction", "0.05 or 5%");
}

Duration parse_duration(std::string_view text) {
  const auto part = [](std::string_view typed) {
    return from_seconds(scaled(typed,
                               {{"", 1},
                                {"us", 1e-6},
                                {"ms", 1e-3},
                                {"s", 1},
                                {"sec", 1},
                                {"m", 60},
                                {"min", 60},
                                {"h", 3600},
                                {"hr", 3600}},
                               kMostSeconds, "a duration", "90, 250ms, 90s, 30m or 1h30m"));
  };
  // In 1h30 the 30 has no unit, and is refused with the whole.
  const bool has_parts =
      !text.empty() && std::isalpha(static_cast<unsigned char>(text.back())) != 0;
  Duration total{};
  std::string_view rest = text;
  do {
    const std::size_t next =
        has_parts ? rest.find_first_of("0123456789", rest.find_first_of("hm")) : rest.size();
    total += part(rest.substr(0, next));
    if (to_seconds(total) > kMostSeconds) throw above_limit(text, kMostSeconds);
    rest.remove_prefix(std::min(next, rest.size()));
  } while (!rest.empty());
  return total;
}

bool is_in_bytes(std::string_view text) { return lower_case(trimmed(text)).ends_with('b'); }

std::int64_t parse_count(std::string_view text) {
  const std::string_view number = trimmed(text);
  const bool bytes = number.ends_with('B') || number.ends_with("kb") || number.ends_with("mb") ||
                     number.ends_with("gb") || number.ends_with("tb") || number.ends_with("ib");
  const double value = scaled(number.substr(0, number.size() - (bytes ? 1 : 0)),
                              {{"", 1},
                               {"k", 1e3},
                               {"m", 1e6},
                               {"g", 1e9},
                               {"t", 1e12},
                               {"ki", 0x1p10},
                               {"mi", 0x1p20},
                               {"gi", 0x1p30},
                               {"ti", 0x1p40}},
                              0x1p53, "a count", "4096, 256k or 3M");
  if (value < 1e3 && value != std::floor(value)) {
    throw InputError{fmt::format("\"{}\" is not a whole number", printable(text)),
                     "Write it like 4096, 256k or 3M."};
  }
  return std::llround(value);
}

}  // namespace reprise
