// The labels by whose values the files in known/ tell series apart.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace reprise {

// Their values are the engine's own words and ids, and never come from a request.
inline bool is_engine_label(std::string_view name) {
  const std::initializer_list<std::string_view> labels{
      "source", "cache_source", "engine",    "engine_type", "dynamo_component",
      "phase",  "worker_type",  "worker_id", "WorkerId",    "router_worker_id"};
  return std::ranges::find(labels, name) != labels.end();
}

}  // namespace reprise
