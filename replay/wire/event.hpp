// What one event of a stream, or a whole answer, says, in terms that all APIs share.
#pragma once

#include <optional>
#include <string_view>

#include "base/reply.hpp"
#include "replay/wire/json_view.hpp"

namespace reprise {

// It points into the event's JSON.
struct StreamEvent {
  JsonView answer;     // A string that is not empty: text, or a tool call's name or arguments.
  JsonView reasoning;  // Likewise.
  Usage usage;
  // Where the prompt is reported in parts, which total it together with usage.cached.
  std::optional<Tokens> uncached;
  std::optional<Tokens> cache_written;
  std::string_view finish_reason;
  bool last = false;
  JsonView error;  // The object or string that describes a failure.

  void add_answer(JsonView string) {
    if (!string.text().empty()) answer = string;
  }
  void add_reasoning(JsonView string) {
    if (!string.text().empty()) reasoning = string;
  }
};

}  // namespace reprise
