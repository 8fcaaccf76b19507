// Vocabularies whose ids are merge ranks: tiktoken's text files and Mistral's tekken.json.
#include <fmt/core.h>
#include <simdjson.h>

#include <charconv>
#include <memory>

#include "base/base64.hpp"
#include "synth/tokenizers/bpe.hpp"
#include "synth/tokenizers/formats.hpp"
#include "synth/tokenizers/pattern.hpp"

namespace reprise {
namespace {

constexpr std::string_view kContraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr std::string_view kWordLead = R"([^\r\n\p{L}\p{N}]?)";

std::string plain_words() { return fmt::format(R"({}|{}\p{{L}}+)", kContraction, kWordLead); }

// Words that end where lower case turns to upper. `except` narrows both classes.
std::string cased_words(std::string_view except) {
  return fmt::format(R"({0}[\p{{Lu}}\p{{Lt}}{1}]*[\p{{Ll}}{1}]+{2}?|)"
                     R"({0}[\p{{Lu}}\p{{Lt}}{1}]+[\p{{Ll}}{1}]*{2}?)",
                     kWordLead, R"(\p{Lm}\p{Lo}\p{M})" + std::string{except}, kContraction);
}

// A tiktoken file does not hold its split pattern, which is in the model's Python code. The
// number of ranks tells the families apart.
std::string tiktoken_pattern(std::size_t ranks) {
  const auto pattern = [](const std::string& words, int digits, std::string_view after_signs) {
    return fmt::format(R"({}|\p{{N}}{{1,{}}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n{}]*|)"
                       R"(\s*[\r\n]+|\s+(?!\S)|\s+)",
                       words, digits, after_signs);
  };
  switch (ranks) {
    case 128'000:  // Llama 3
      return pattern(plain_words(), 3, "");
    case 151'643:  // Qwen
      return pattern(plain_words(), 1, "");
    case 163'584:  // Kimi
      return pattern(R"([\p{Han}]+|)" + cased_words(R"(&&[^\p{Han}])"), 3, "");
    case 200'000:  // Llama 4
      return pattern(cased_words(""), 3, "/");
    default:
      throw UnsupportedTokenizer{fmt::format(
          "a tiktoken file of {} ranks is not Llama's, Qwen's or Kimi's, so its split pattern is "
          "unknown; or the file is cut short",
          ranks)};
  }
}

std::shared_ptr<Bpe> ranked_bpe() {
  auto bpe = std::make_shared<Bpe>();
  bpe->options = {.ids_are_ranks = true, .whole_words_first = true};
  return bpe;
}

Encoder ranked_encoder(const std::shared_ptr<Bpe>& bpe, std::string_view pattern) {
  return [bpe, words = Pattern::regex(pattern)](std::string_view text) {
    std::vector<TokenId> ids;
    for (const Pattern::Part& part : words.parts(text)) {
      if (part.matched) bpe->encode(part.text, ids);
    }
    return ids;
  };
}

}  // namespace

Encoder read_tiktoken(Source& source) {
  const auto bpe = ranked_bpe();
  while (const auto line = source.next_line()) {
    const std::string_view text = line->text;
    const std::string token = from_base64(text.substr(0, text.find_first_of(" \t"))).value_or("");
    const char* const end = text.data() + text.size();
    TokenId rank = -1;
    const auto parsed = std::from_chars(text.data() + (text.find_last_of(" \t") + 1), end, rank);
    if (token.empty() || parsed.ptr != end || rank < 0) {
      throw tokenizer_error(source.where(), bpe->vocabulary_size() == 0
                                                ? "this is no known kind of tokenizer file"
                                                : "expected a token in base64 and its rank");
    }
    bpe->add_token(token, rank);
  }
  if (bpe->vocabulary_size() == 0) throw UnsupportedTokenizer{"the file is empty"};
  return ranked_encoder(bpe, tiktoken_pattern(bpe->vocabulary_size()));
}

Encoder read_tekken(Source& source) {
  const std::string_view json = source.document();
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document =
      parser.iterate(json.data(), json.size(), json.size() + Source::kPadding);
  simdjson::ondemand::object config = document["config"];
  const std::string pattern{std::string_view{config["pattern"]}};
  const std::uint64_t size = config["default_vocab_size"];
  const std::uint64_t specials = config["default_num_special_tokens"];  // They take the first ids.
  const auto bpe = ranked_bpe();
  for (simdjson::ondemand::object entry : document["vocab"]) {
    const std::uint64_t id = specials + std::uint64_t{entry["rank"]};
    if (id >= size) continue;
    const auto token = from_base64(entry["token_bytes"]);
    if (!token) throw tokenizer_error(source.where(), "a token's bytes are not base64");
    bpe->add_token(*token, static_cast<TokenId>(id));
  }
  return ranked_encoder(bpe, pattern);
}

}  // namespace reprise
