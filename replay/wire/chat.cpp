// OpenAI Chat Completions.
#include "replay/wire/api.hpp"
#include "replay/wire/choices.hpp"
#include "replay/wire/layout.hpp"

namespace reprise {
namespace {

void lay_out_chat(Body& body, const BodyOptions& options) {
  body.add(R"({"messages":)");
  add_message_array(body);
  add_request_settings(body, options,
                       options.legacy_max_tokens ? "max_tokens" : "max_completion_tokens",
                       AskForUsage::yes);
}

StreamEvent read_chat(JsonView json, std::string_view /*type*/) {
  const JsonView choice = json["choices"].first();
  StreamEvent event = read_choice_event(json, choice);
  const JsonView delta = choice["delta"] ? choice["delta"] : choice["message"];
  const JsonView content = delta["content"];
  event.add_answer(content);
  for (const JsonView part : content) {
    event.add_answer(part["text"]);
    event.add_reasoning(part["thinking"].first()["text"]);
  }
  event.add_reasoning(delta["reasoning"]);
  event.add_reasoning(delta["reasoning_content"]);
  for (const JsonView call : delta["tool_calls"]) {
    event.add_answer(call["function"]["name"]);
    event.add_answer(call["function"]["arguments"]);
  }
  return event;
}

}  // namespace

const Api kChatApi{
    .name = "chat", .path = "/v1/chat/completions", .lay_out = lay_out_chat, .read = read_chat};

}  // namespace reprise
