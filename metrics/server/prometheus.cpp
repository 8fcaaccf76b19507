#include "metrics/server/prometheus.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "base/text.hpp"

namespace reprise {
namespace {

using DeclaredTypes = std::map<std::string_view, std::string_view>;

// Each take_ function removes what it reads, and the blanks before it, from the front of `rest`.
bool take_prefix(std::string_view& rest, std::string_view prefix) {
  rest = trimmed(rest);
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

std::string_view take_name(std::string_view& rest) {
  rest = trimmed(rest);
  const auto* const end = std::find_if_not(rest.begin(), rest.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == ':';
  });
  const std::string_view name{rest.begin(), end};
  rest.remove_prefix(name.size());
  return name;
}

std::optional<std::string> take_quoted(std::string_view& rest) {
  if (!take_prefix(rest, "\"")) return std::nullopt;
  std::string text;
  for (std::size_t i = 0; i < rest.size(); ++i) {
    if (rest[i] == '"') {
      rest.remove_prefix(i + 1);
      return text;
    }
    const bool escaped = rest[i] == '\\' && i + 1 < rest.size();
    if (escaped) ++i;
    text += escaped && rest[i] == 'n' ? '\n' : rest[i];
  }
  return std::nullopt;
}

bool take_labels(std::string_view& rest, Series& series) {
  if (!take_prefix(rest, "{")) return true;
  while (!take_prefix(rest, "}")) {
    const std::string_view name = take_name(rest);
    if (name.empty() || !take_prefix(rest, "=")) return false;
    std::optional<std::string> value = take_quoted(rest);
    if (!value) return false;
    series.labels[std::string{name}] = std::move(*value);
    take_prefix(rest, ",");
  }
  return true;
}

// A timestamp or an exemplar may follow.
std::optional<double> take_value(std::string_view& rest) {
  take_prefix(rest, "+");
  const std::string_view word = rest.substr(0, rest.find_first_of(" \t"));
  double value = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  if (error != std::errc{} || end != word.end()) return std::nullopt;
  return value;
}

std::optional<Series> series_named(std::string_view name, const DeclaredTypes& types) {
  const auto type_of = [&](std::string_view family) {
    const auto found = types.find(family);
    return found == types.end() ? std::string_view{} : found->second;
  };
  const auto is_distribution = [&](std::string_view family) {
    return type_of(family) == "histogram" || type_of(family) == "summary";
  };
  const std::string_view stem = name.substr(0, name.rfind('_'));
  const std::string_view suffix = name.substr(stem.size());
  const auto series = [](std::string_view family, SeriesKind kind) {
    return Series{.name = std::string{family}, .kind = kind};
  };

  if (name.empty() || suffix == "_created" || is_distribution(name)) return std::nullopt;
  if (type_of(name) == "gauge") return series(name, SeriesKind::gauge);
  if (suffix == "_total") return series(stem, SeriesKind::counter);
  if (type_of(name) == "counter") return series(name, SeriesKind::counter);
  if (suffix == "_bucket") return std::nullopt;
  if (suffix == "_count" && is_distribution(stem)) return series(stem, SeriesKind::count);
  if (suffix == "_sum" && is_distribution(stem)) return series(stem, SeriesKind::sum);
  return series(name, SeriesKind::gauge);
}

}  // namespace

std::vector<SeriesValue> parse_prometheus(std::string_view text) {
  std::vector<SeriesValue> values;
  DeclaredTypes types;
  while (!text.empty()) {
    std::string_view rest = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(rest.size() + 1, text.size()));
    if (take_prefix(rest, "#")) {
      if (take_name(rest) != "TYPE") continue;
      const std::string_view family = take_name(rest);
      types[family] = take_name(rest);
      continue;
    }
    std::optional<Series> series = series_named(take_name(rest), types);
    if (!series || !take_labels(rest, *series)) continue;
    if (const auto value = take_value(rest)) values.push_back({std::move(*series), *value});
  }
  return values;
}

}  // namespace reprise
