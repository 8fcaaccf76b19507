#pragma once

#include "base/json_fields.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {

inline Json headline_json(const Headline& headline) {
  Json json;
  for (const HeadlineField& field : kHeadlineFields) {
    const auto& [value, interval] = headline.*field.figure;
    json[field.name] = {{"value", or_null(value)}, {"interval", or_null(interval)}};
  }
  return json;
}

}  // namespace reprise
