#pragma once

#include <nlohmann/json.hpp>

#include <optional>

#include "base/json.hpp"
#include "metrics/summary.hpp"

namespace reprise {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json headline_json(const Headline& headline) {
  Json json;
  for (const HeadlineField& field : kHeadlineFields) {
    const auto& [value, interval] = headline.*field.figure;
    json[field.name] = {{"value", or_null(value)},
                        {"interval", interval ? Json{interval->low, interval->high} : Json()}};
  }
  return json;
}

}  // namespace reprise
