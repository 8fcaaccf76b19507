#include "replay/serve/server_requests.hpp"

#include <fmt/core.h>
#include <simdjson.h>

#include <functional>
#include <limits>
#include <optional>
#include <string_view>

#include "base/random.hpp"
#include "replay/serve/server.hpp"
#include "synth/builtin_tokenizer.hpp"

namespace reprise {
namespace {

using BodyObject = simdjson::dom::object;
using BodyValue = simdjson::dom::element;

constexpr Tokens kUncappedChatOutput{256};
constexpr Tokens kDefaultCompletionOutput{16};

template <class T>
T typed_as(BodyValue value, const std::string& name, const char* kind) {
  T result{};
  if (value.get(result) != simdjson::SUCCESS) {
    throw Refusal{400, fmt::format("'{}' must be {}.", name, kind), name};
  }
  return result;
}

// Null counts as absent.
std::optional<BodyValue> body_field(BodyObject object, const char* name) {
  BodyValue value;
  if (object[name].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return value;
}

template <class T>
T body_field_or(BodyObject object, const char* name, const char* kind, T fallback) {
  const auto value = body_field(object, name);
  return value ? typed_as<T>(*value, name, kind) : fallback;
}

BodyValue required_body_field(BodyObject object, const char* name) {
  const auto value = body_field(object, name);
  if (!value) throw Refusal{400, fmt::format("'{}' is required.", name), name};
  return *value;
}

class PromptEncoder {
 public:
  explicit PromptEncoder(const EngineProfile& engine) : engine_{engine} {}

  void add_chat(BodyObject request) {
    add_fixed("template", engine_.template_tokens);
    if (const auto tools = body_field(request, "tools")) add_text(simdjson::minify(*tools));
    const auto messages = typed_as<simdjson::dom::array>(required_body_field(request, "messages"),
                                                         "messages", "a list");
    if (messages.size() == 0) throw Refusal{400, "'messages' must not be empty.", "messages"};
    for (const BodyValue entry : messages) {
      add_message(typed_as<BodyObject>(entry, "messages", "a list of objects"));
    }
    add_header("assistant");
  }

  void add_prompt(BodyValue prompt) {
    const char* const kind = "one string or one list of token ids";
    if (prompt.is_string()) return add_text(typed_as<std::string_view>(prompt, "prompt", kind));
    const auto list = typed_as<simdjson::dom::array>(prompt, "prompt", kind);
    if (list.size() == 1 && !(*list.begin()).is_number()) return add_prompt(*list.begin());
    for (const BodyValue entry : list) {
      const auto id = typed_as<std::uint64_t>(entry, "prompt", kind);
      if (id > std::numeric_limits<TokenId>::max()) {
        throw Refusal{400, fmt::format("Token id {} is out of vocabulary.", id), "prompt"};
      }
      tokens_.push_back(static_cast<TokenId>(id));
    }
  }

  std::vector<TokenId> take() { return std::move(tokens_); }

 private:
  void add_message(BodyObject message) {
    add_header(typed_as<std::string_view>(required_body_field(message, "role"), "role", "text"));
    if (const auto content = body_field(message, "content")) add_content(*content);
    if (const auto calls = body_field(message, "tool_calls")) add_text(simdjson::minify(*calls));
  }

  void add_content(BodyValue content) {
    const char* const kind = "a string or a list of text parts";
    if (content.is_string()) return add_text(typed_as<std::string_view>(content, "content", kind));
    for (const BodyValue part : typed_as<simdjson::dom::array>(content, "content", kind)) {
      const BodyValue text =
          required_body_field(typed_as<BodyObject>(part, "content", kind), "text");
      add_text(typed_as<std::string_view>(text, "text", "a string"));
    }
  }

  void add_header(std::string_view role) { add_fixed(role, engine_.message_tokens); }

  void add_fixed(std::string_view name, Tokens count) {
    const auto id = static_cast<TokenId>(std::hash<std::string_view>{}(name) >> 33);
    tokens_.insert(tokens_.end(), static_cast<std::size_t>(count.n), id);
  }

  void add_text(std::string_view text) { builtin_encode(text, tokens_); }

  const EngineProfile& engine_;
  std::vector<TokenId> tokens_;
};

std::optional<Tokens> requested_length(BodyObject request, bool chat) {
  const char* const name =
      chat && body_field(request, "max_completion_tokens") ? "max_completion_tokens" : "max_tokens";
  const auto value = body_field(request, name);
  if (!value) return std::nullopt;
  const auto length = typed_as<std::int64_t>(*value, name, "an integer");
  if (length < 1) {
    throw Refusal{400, fmt::format("{} must be at least 1, got {}.", name, length), name};
  }
  return Tokens{std::min<std::int64_t>(length, std::numeric_limits<std::int32_t>::max())};
}

}  // namespace

BlockKeys Generation::keys(Tokens block_size) const {
  BlockKeys keys;
  const std::uint64_t salt = std::hash<std::string>{}(cache_salt);
  const auto size = static_cast<std::size_t>(block_size.n);
  for (std::size_t at = 0; at + size <= prompt.size(); at += size) {
    const std::string_view bytes{reinterpret_cast<const char*>(&prompt[at]),
                                 size * sizeof(TokenId)};
    keys.append(mix(salt, std::hash<std::string_view>{}(bytes)), Blocks{1});
  }
  return keys;
}

struct RequestReader::State {
  EngineProfile engine;
  simdjson::dom::parser parser;

  BodyObject parse(const std::string& body) {
    BodyObject object;
    if (const auto error = parser.parse(body).get(object)) {
      throw Refusal{
          400, fmt::format("The body is not a JSON object: {}", simdjson::error_message(error)),
          ""};
    }
    return object;
  }
};

RequestReader::RequestReader(const EngineProfile& engine) : state_{std::make_unique<State>()} {
  state_->engine = engine;
}
RequestReader::~RequestReader() = default;

Generation RequestReader::generation(const std::string& body, bool chat) {
  const BodyObject request = state_->parse(body);
  if (body_field_or<std::int64_t>(request, "n", "an integer", 1) != 1) {
    throw Refusal{400, "The simulated engine gives one choice per request.", "n"};
  }
  const std::optional<Tokens> length = requested_length(request, chat);
  const auto options = body_field(request, "stream_options");
  AnswerForm form{
      .chat = chat,
      .stream = body_field_or(request, "stream", "true or false", false),
      .include_usage =
          options && body_field_or(typed_as<BodyObject>(*options, "stream_options", "an object"),
                                   "include_usage", "true or false", false),
      .capped = length || !chat,
      .model = std::string{body_field_or(request, "model", "a string", kSimulatedModel)}};

  PromptEncoder encoder{state_->engine};
  if (chat) {
    encoder.add_chat(request);
  } else {
    encoder.add_prompt(required_body_field(request, "prompt"));
  }
  Generation generation{
      encoder.take(),
      std::string{body_field_or(request, "cache_salt", "a string", std::string_view{})},
      length.value_or(chat ? kUncappedChatOutput : kDefaultCompletionOutput), std::move(form)};
  if (generation.prompt.empty()) throw Refusal{400, "The prompt must not be empty.", "prompt"};
  return generation;
}

std::vector<TokenId> RequestReader::tokens(const std::string& body) {
  const BodyObject request = state_->parse(body);
  PromptEncoder encoder{state_->engine};
  if (body_field(request, "messages")) {
    encoder.add_chat(request);
  } else {
    const auto content = body_field(request, "content");
    encoder.add_prompt(content ? *content : required_body_field(request, "prompt"));
  }
  return encoder.take();
}

}  // namespace reprise
