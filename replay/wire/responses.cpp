// OpenAI Responses.
#include "replay/wire/api.hpp"
#include "replay/wire/layout.hpp"

namespace reprise {
namespace {

void lay_out_responses(Body& body, const BodyOptions& options) {
  body.add(R"({"input":)");
  add_message_array(body, 0, R"("type":"message",)");
  add_request_settings(body, options, "max_output_tokens", AskForUsage::no);
}

void read_ended_response(JsonView response, StreamEvent& event) {
  const JsonView usage = response["usage"];
  event.usage = {.prompt = usage["input_tokens"].tokens(),
                 .completion = usage["output_tokens"].tokens(),
                 .cached = usage["input_tokens_details"]["cached_tokens"].tokens(),
                 .reasoning = usage["output_tokens_details"]["reasoning_tokens"].tokens()};
  const std::string_view status = response["status"].text();
  const std::string_view reason = response["incomplete_details"]["reason"].text();
  event.finish_reason = reason.empty() ? status : reason;
  if (status == "failed" || status == "cancelled") event.error = response;
  event.last = true;
}

void read_output_item(JsonView item, StreamEvent& event) {
  event.add_answer(item["name"]);
  for (const JsonView part : item["summary"]) event.add_reasoning(part["text"]);
  for (const JsonView part : item["content"]) {
    if (item["type"].text() == "reasoning") {
      event.add_reasoning(part["text"]);
    } else {
      event.add_answer(part["text"]);
    }
  }
}

// Events that end in ".done" repeat what the deltas said, as does the final response.
StreamEvent read_responses(JsonView json, std::string_view type) {
  StreamEvent event;
  if (type.ends_with(".delta")) {
    if (type.starts_with("response.reasoning")) {
      event.add_reasoning(json["delta"]);
    } else {
      event.add_answer(json["delta"]);
    }
  } else if (type == "response.output_item.added") {
    event.add_answer(json["item"]["name"]);
  } else if (type == "response.completed" || type == "response.incomplete") {
    read_ended_response(json["response"], event);
  } else if (type == "response.failed") {
    event.error = json["response"] ? json["response"] : json;
  } else if (json["object"].text() == "response") {
    for (const JsonView item : json["output"]) read_output_item(item, event);
    read_ended_response(json, event);
  }
  return event;
}

}  // namespace

const Api kResponsesApi{.name = "responses",
                        .path = "/v1/responses",
                        .lay_out = lay_out_responses,
                        .read = read_responses};

}  // namespace reprise
