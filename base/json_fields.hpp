// Optional fields of JSON documents. It brings in the whole JSON library: for source files only.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>

#include "base/json.hpp"
#include "base/statistics.hpp"
#include "base/text.hpp"

namespace reprise {

// `path` is "a/b/c". Null if there is no such field.
inline const Json& field_at(const Json& json, std::string_view path) {
  static const Json none;
  const Json* at = &json;
  for (const std::string& key : split(path, '/')) {
    const auto found = at->find(key);
    if (found == at->end()) return none;
    at = &*found;
  }
  return *at;
}

inline std::optional<double> number_at(const Json& json, std::string_view path) {
  const Json& field = field_at(json, path);
  return field.is_number() ? std::optional{field.get<double>()} : std::nullopt;
}

// A value of another type is given as JSON.
inline std::string text_at(const Json& json, std::string_view path) {
  const Json& field = field_at(json, path);
  if (field.is_null()) return "";
  return field.is_string() ? field.get<std::string>() : to_text(field);
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::optional<Interval>& interval) {
  return interval ? Json::array({interval->low, interval->high}) : Json();
}

inline std::optional<Interval> interval_at(const Json& json, std::string_view path) {
  const Json& field = field_at(json, path);
  if (field.is_null()) return std::nullopt;
  return Interval{field.at(0).get<double>(), field.at(1).get<double>()};
}

}  // namespace reprise
