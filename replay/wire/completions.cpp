// OpenAI Completions. The prompt is the messages joined, with no template around them.
#include "replay/wire/api.hpp"
#include "replay/wire/choices.hpp"
#include "replay/wire/layout.hpp"

namespace reprise {
namespace {

void lay_out_completions(Body& body, const BodyOptions& options) {
  body.add(R"({"prompt":)");
  body.add(options.token_ids ? "[" : "\"");
  for (std::size_t i = 0; i < body.messages().size(); ++i) {
    if (options.token_ids) {
      if (i > 0) body.add(",");
      body.add_token_ids(i);
    } else {
      body.add_text(i);
    }
  }
  body.add(options.token_ids ? "]" : "\"");
  add_request_settings(body, options, "max_tokens", AskForUsage::yes);
}

StreamEvent read_completions(JsonView json, std::string_view /*type*/) {
  const JsonView choice = json["choices"].first();
  StreamEvent event = read_choice_event(json, choice);
  event.add_answer(choice["text"]);
  return event;
}

}  // namespace

const Api kCompletionsApi{.name = "completions",
                          .path = "/v1/completions",
                          .lay_out = lay_out_completions,
                          .read = read_completions};

}  // namespace reprise
