#include "base/json_fields.hpp"
#include "engines/engine.hpp"

namespace reprise {
namespace {

// Only a loaded model states its context. A request without a prompt loads it.
std::optional<double> ask_ollama_context(const Ask& ask, const std::string& model) {
  ask("/api/generate", to_text({{"model", model}}));
  const Json loaded = try_parse_json(ask("/api/ps", {}).body);
  for (const Json& entry : field_at(loaded, "models")) {
    const std::string name = text_at(entry, "name");
    if (name == model || name == model + ":latest") return number_at(entry, "context_length");
  }
  return std::nullopt;
}

}  // namespace

KnownEngine ollama_engine() {
  return {
      .name = "Ollama",
      .owner = "library",  // The namespace of a model whose name has none.
      .ask_context = ask_ollama_context,
      .advice = {.no_cached_tokens = "Ollama has no setting for them.",
                 .no_metrics = "Ollama has none.",
                 .no_reset = "Ollama has no route for it.",
                 .short_replies = "Ollama has no ignore_eos, so replies end when the model does.",
                 .short_context = "Ollama would cut the prompts in silence; it takes its "
                                  "context from OLLAMA_CONTEXT_LENGTH."}};
}

}  // namespace reprise
