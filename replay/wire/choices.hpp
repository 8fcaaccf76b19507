// What OpenAI's chat and completions events have in common.
#pragma once

#include <algorithm>

#include "replay/wire/event.hpp"

namespace reprise {

// What some engines and gateways send in place of a choice, without the key "error".
inline bool is_bare_error(JsonView json) {
  if (json["choices"] || json["usage"]) return false;
  return json["detail"] || (json["message"] && json["code"]) ||
         (json["error_code"] && json["error_code"].token() != "0");
}

// Usage and the finish reason; the caller adds the content of `choice`.
inline StreamEvent read_choice_event(JsonView json, JsonView choice) {
  StreamEvent event;
  event.finish_reason = choice["finish_reason"].text();
  if (is_bare_error(json)) event.error = json;
  const JsonView usage = json["usage"];
  if (!usage) return event;
  event.usage = {.prompt = usage["prompt_tokens"].tokens(),
                 .completion = usage["completion_tokens"].tokens(),
                 .cached = usage["prompt_tokens_details"]["cached_tokens"].tokens(),
                 .reasoning = usage["completion_tokens_details"]["reasoning_tokens"].tokens()};
  // As DeepSeek, older llama.cpp and SGLang name them. A gateway may add a zero beside those.
  event.usage.cached = std::max({event.usage.cached, usage["prompt_cache_hit_tokens"].tokens(),
                                 json["timings"]["cache_n"].tokens()});
  event.usage.reasoning = std::max(event.usage.reasoning, usage["reasoning_tokens"].tokens());
  return event;
}

}  // namespace reprise
