// Hugging Face's tokenizer.json: added tokens, then the normalizer, the pre-tokenizer and BPE.
#include <nlohmann/json.hpp>
#include <simdjson.h>

#include <array>
#include <cctype>
#include <memory>
#include <set>

#include "base/text.hpp"
#include "synth/tokenizers/bpe.hpp"
#include "synth/tokenizers/formats.hpp"
#include "synth/tokenizers/stages.hpp"

namespace reprise {
namespace {

// Tokens that are found in the text before it is split. Some models have runs of spaces as such.
class AddedTokens {
 public:
  void add(const std::string& text, const Json& config) {
    if (text.empty()) return;
    lengths_[static_cast<unsigned char>(text[0])].insert(text.size());
    numbers_.set(text, tokens_.size());
    tokens_.push_back({config.at("id").get<TokenId>(), config.value("single_word", false),
                       config.value("lstrip", false), config.value("rstrip", false)});
  }

  // Appends the added tokens' ids, and in their order gives `between` each other stretch.
  void scan(std::string_view text, std::vector<TokenId>& ids,
            const std::function<void(std::string_view, bool at_start)>& between) const {
    const auto is = [&](int (*kind)(int), std::size_t at) {
      return at < text.size() && kind(static_cast<unsigned char>(text[at])) != 0;
    };
    const auto in_word = [&](std::size_t at) {
      return is(std::isalnum, at) || (at < text.size() && text[at] == '_');
    };
    std::size_t done = 0;
    for (std::size_t at = 0; at < text.size();) {
      const auto [token, length] = longest(text.substr(at));
      std::size_t begin = at;
      at += length;
      if (token == nullptr || (token->single_word && (in_word(begin - 1) || in_word(at)))) continue;
      while (token->strips_left && begin > done && is(std::isspace, begin - 1)) --begin;
      while (token->strips_right && is(std::isspace, at)) ++at;
      if (begin > done) between(text.substr(done, begin - done), done == 0);
      ids.push_back(token->id);
      done = at;
    }
    if (done < text.size()) between(text.substr(done), done == 0);
  }

 private:
  struct Token {
    TokenId id;
    bool single_word;
    bool strips_left;
    bool strips_right;
  };

  // The token that starts `text`, if any, and how many bytes to move on.
  std::pair<const Token*, std::size_t> longest(std::string_view text) const {
    for (const std::size_t length : lengths_[static_cast<unsigned char>(text[0])]) {
      if (length > text.size()) continue;
      if (const auto number = numbers_.find(text.substr(0, length))) {
        return {&tokens_[*number], length};
      }
    }
    return {nullptr, 1};
  }

  std::array<std::set<std::size_t, std::greater<>>, 256> lengths_;  // By first byte.
  TextTable numbers_;
  std::vector<Token> tokens_;
};

struct JsonTokenizer {
  AddedTokens raw_tokens;
  Normalizer normalize;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenize;
  Bpe bpe;

  std::vector<TokenId> encode(std::string_view text) {
    std::vector<TokenId> ids;
    raw_tokens.scan(text, ids, [&](std::string_view raw, bool raw_at_start) {
      normalized_tokens.scan(normalize(std::string{raw}), ids,
                             [&](std::string_view stretch, bool at_start) {
                               std::vector<std::string> words{std::string{stretch}};
                               pre_tokenize(words, raw_at_start && at_start);
                               for (const std::string& word : words) bpe.encode(word, ids);
                             });
    });
    return ids;
  }
};

Json small_json(simdjson::ondemand::value value) {
  Json json = try_parse_json(simdjson::to_json_string(value).value());
  if (json.is_discarded()) throw UnsupportedTokenizer{"it is not valid JSON"};
  return json;
}

// Each is "left right" or, in newer files, a pair.
void read_merges(simdjson::ondemand::array merges, Bpe& bpe) {
  for (simdjson::ondemand::value merge : merges) {
    std::array<std::string_view, 2> halves;
    if (merge.type() == simdjson::ondemand::json_type::string) {
      const std::string_view both = merge;
      halves = {both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1)};
    } else {
      for (const std::string_view half : merge.get_array()) halves = {halves[1], half};
    }
    if (!bpe.add_merge(halves[0], halves[1]) && !halves[0].starts_with("#version")) {
      throw UnsupportedTokenizer{"it is damaged: the merge that starts with \"" +
                                 printable(halves[0], 40) + "\" gives no token of the vocabulary"};
    }
  }
}

bool has_text(const Json& model, const char* key) {
  return model.contains(key) && model[key].is_string() && !model[key].get<std::string>().empty();
}

// Returns its settings.
Json read_model(simdjson::ondemand::object fields, Bpe& bpe) {
  Json model = Json::object();
  bool has_merges = false;
  for (auto field : fields) {
    const std::string key{field.unescaped_key().value()};
    simdjson::ondemand::value value = field.value();
    if (key == "merges") {
      has_merges = true;
    } else if (key != "vocab") {
      model[key] = small_json(value);
    } else if (value.type() == simdjson::ondemand::json_type::object) {
      for (auto entry : value.get_object()) {
        const std::string_view text = entry.unescaped_key();
        bpe.add_token(text, static_cast<TokenId>(std::uint64_t{entry.value()}));
      }
    }
  }
  // Old files do not name their type.
  const std::string type = model.value("type", has_merges ? "BPE" : "WordPiece or Unigram");
  if (type != "BPE")
    throw UnsupportedTokenizer{"a " + printable(type, 60) + " model is not supported"};
  if (has_text(model, "continuing_subword_prefix") || has_text(model, "end_of_word_suffix")) {
    throw UnsupportedTokenizer{"BPE with word prefixes or suffixes is not supported"};
  }
  // In a second pass, as they may precede the vocabulary.
  fields.reset().value();
  read_merges(fields["merges"], bpe);
  bpe.options.whole_words_first = model.value("ignore_merges", false);
  bpe.options.byte_fallback = model.value("byte_fallback", false);
  bpe.options.fuse_unknown = model.value("fuse_unk", false);
  if (has_text(model, "unk_token")) bpe.options.unknown = model["unk_token"].get<std::string>();
  return model;
}

}  // namespace

Encoder read_tokenizer_json(Source& source) {
  const std::string_view json = source.document();
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document =
      parser.iterate(json.data(), json.size(), json.size() + Source::kPadding);
  const auto tokenizer = std::make_shared<JsonTokenizer>();
  // Filled first, as adding a key would move the others.
  Json config{{"piece_normalizer", nullptr}, {"pre_tokenizer", nullptr}};
  for (auto field : document.get_object()) {
    const std::string key{field.unescaped_key().value()};
    if (key == "model") {
      config[key] = read_model(field.value(), tokenizer->bpe);
    } else if (key.ends_with("normalizer") || key == "pre_tokenizer" || key == "added_tokens") {
      config[key] = small_json(field.value());
    }
  }
  if (tokenizer->bpe.vocabulary_size() == 0) {
    throw UnsupportedTokenizer{"it has no model.vocab, so it is not a tokenizer.json"};
  }
  tokenizer->normalize = make_normalizer(config["normalizer"]);
  tokenizer->pre_tokenize = make_word_stages(config["piece_normalizer"], config["pre_tokenizer"],
                                             config["model"].value("byte_level", false));
  for (const Json& token : config["added_tokens"]) {
    const auto text = token.at("content").get<std::string>();
    if (token.value("normalized", false)) {
      tokenizer->normalized_tokens.add(tokenizer->normalize(text), token);
    } else {
      tokenizer->raw_tokens.add(text, token);
    }
  }
  return [tokenizer](std::string_view text) { return tokenizer->encode(text); };
}

}  // namespace reprise
