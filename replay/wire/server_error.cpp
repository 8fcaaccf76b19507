#include "replay/wire/server_error.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "engines/engine.hpp"

namespace reprise {
namespace {

// OpenAI's, which most engines follow, and Anthropic's.
constexpr auto kCommonOverflowWordings =
    std::to_array<std::string_view>({"context length", "maximum context", "context_length_exceeded",
                                     "prompt is too long", "exceed context limit"});

bool tells_of_overflow(const std::string& text) {
  const auto said = [&](std::string_view words) { return text.find(words) != std::string::npos; };
  return std::ranges::any_of(kCommonOverflowWordings, said) ||
         std::ranges::any_of(known_engines(), [&](const KnownEngine& engine) {
           return std::ranges::any_of(engine.overflow_wordings, said);
         });
}

std::string error_words(JsonView error) {
  if (!error.text().empty()) return error.unescaped();
  // FastAPI's validation errors are a list of objects with a `msg`.
  if (error.token() == "[") return error_words(error.first());
  for (const std::string_view key : {"error", "message", "detail", "msg"}) {
    if (!error[key]) continue;
    if (std::string words = error_words(error[key]); !words.empty()) return words;
  }
  return {};
}

// Runs of white space, and the tags of a page, become one space.
std::string on_one_line(std::string_view text) {
  const bool page = trimmed(text).starts_with('<');
  std::string line;
  bool in_tag = false;
  for (const char c : text) {
    in_tag = in_tag || (page && c == '<');
    if (!in_tag && static_cast<unsigned char>(c) > ' ') {
      line += c;
    } else if (!line.ends_with(' ')) {
      line += ' ';
    }
    in_tag = in_tag && c != '>';
  }
  return std::string{trimmed(line)};
}

}  // namespace

JsonView reported_error(JsonView json, std::string_view type) {
  if (type == "error" || json["object"].text() == "error") return json;
  const JsonView error = json["error"];
  return !error.text().empty() || error.first() ? error : JsonView{};
}

ServerError describe_error(JsonView error, std::string_view whole) {
  constexpr std::size_t kLongestMessage = 1000;
  std::string words = error_words(error);
  words = on_one_line(words.empty() ? whole : words);
  // Other fields are not searched: some echo the prompt, which may hold any words.
  std::string searched = words;
  for (const JsonView level : {error, error["error"]}) {
    searched.append(" ").append(level["code"].text()).append(" ").append(level["type"].text());
  }
  return {printable(words, kLongestMessage), tells_of_overflow(lower_case(searched))};
}

ServerError describe_error(std::string_view text) {
  return describe_error(JsonView::parse(text), text);
}

}  // namespace reprise
