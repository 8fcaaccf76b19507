#include "synth/tokenizers/stages.hpp"

#include <nlohmann/json.hpp>

#include <array>
#include <utility>

#include "base/text.hpp"
#include "synth/tokenizers/formats.hpp"
#include "synth/tokenizers/pattern.hpp"

namespace reprise {
namespace {

using Words = std::vector<std::string>;

UnsupportedTokenizer unsupported_stage(const std::string& what, const std::string& name) {
  return UnsupportedTokenizer{"the " + what + " " + printable(name, 60) + " is not supported"};
}

Pattern stage_pattern(const Json& config) {
  const Json& pattern = config.at("pattern");
  if (!pattern.contains("Regex")) return Pattern::literal(pattern.at("String").get<std::string>());
  const Json& regex = pattern["Regex"];
  return Pattern::regex((regex.is_object() ? regex.at("pattern") : regex).get<std::string>());
}

Normalizer replacing(const Pattern& pattern, const std::string& content) {
  return [pattern, content](const std::string& text) {
    std::string out;
    for (const auto& part : pattern.parts(text)) out += part.matched ? content : part.text;
    return out;
  };
}

// Whether a part joins the word before it, given whether that ended with a match and it is one.
using JoinRule = bool (*)(bool after_match, bool match);

JoinRule join_rule(const std::string& behavior) {
  if (behavior == "Isolated" || behavior == "Removed") return [](bool, bool) { return false; };
  if (behavior == "Contiguous") return [](bool after, bool match) { return after == match; };
  if (behavior == "MergedWithPrevious")
    return [](bool after, bool match) { return match && !after; };
  if (behavior == "MergedWithNext") return [](bool after, bool match) { return after && !match; };
  throw unsupported_stage("split behavior", behavior);
}

PreTokenizer splitting(const Pattern& pattern, const std::string& behavior, bool invert = false) {
  return [pattern, invert, joins = join_rule(behavior), removes = behavior == "Removed"](
             Words& words, bool /*at_start*/) {
    for (const std::string& word : std::exchange(words, {})) {
      bool after_match = false;
      for (const Pattern::Part& part : pattern.parts(word)) {
        const bool match = part.matched != invert;
        if (part.text.data() != word.data() && joins(after_match, match)) {
          words.back() += part.text;
        } else if (!(match && removes)) {
          words.emplace_back(part.text);
        }
        after_match = match;
      }
    }
  };
}

PreTokenizer in_sequence(const std::vector<PreTokenizer>& stages) {
  return [stages](Words& words, bool at_start) {
    for (const PreTokenizer& stage : stages) stage(words, at_start);
  };
}

PreTokenizer prefixing(const std::string& prefix, bool first_only) {
  return [prefix, first_only](Words& words, bool at_start) {
    for (std::string& word : words) {
      if ((at_start || !first_only) && !word.starts_with(prefix)) word.insert(0, prefix);
      at_start = false;
    }
  };
}

// Byte-level vocabularies write each byte as a printable character: itself, or one from U+0100 on.
void write_bytes_as_characters(Words& words, bool /*at_start*/) {
  static constexpr auto kCharacters = [] {
    std::array<unsigned, 256> characters{};
    unsigned spare = 256;
    for (unsigned byte = 0; byte < 256; ++byte) {
      const bool shows = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      characters[byte] = shows ? byte : spare++;
    }
    return characters;
  }();
  for (std::string& word : words) {
    for (const unsigned char byte : std::exchange(word, {})) {
      const unsigned character = kCharacters[byte];
      if (character >= 0x80) word += static_cast<char>(0xc0 | (character >> 6));
      word += static_cast<char>(character >= 0x80 ? 0x80 | (character & 0x3f) : character);
    }
  }
}

PreTokenizer byte_level_stage(const Json& config) {
  constexpr std::string_view kGpt2Pattern =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  std::vector<PreTokenizer> stages;
  if (config.value("add_prefix_space", true)) stages.push_back(prefixing(" ", false));
  if (config.value("use_regex", true)) {
    stages.push_back(splitting(Pattern::regex(kGpt2Pattern), "Isolated"));
  }
  stages.emplace_back(write_bytes_as_characters);
  return in_sequence(stages);
}

PreTokenizer marking_spaces(const Pattern& spaces, const std::string& mark,
                            const std::string& prepend) {
  std::vector<PreTokenizer> stages;
  stages.emplace_back([replace = replacing(spaces, mark)](Words& words, bool) {
    for (std::string& word : words) word = replace(word);
  });
  if (prepend != "never") stages.push_back(prefixing(mark, prepend == "first"));
  return in_sequence(stages);
}

PreTokenizer metaspace(const Json& config) {
  const auto mark = config.at("replacement").get<std::string>();
  const std::string prepend =
      config.value("add_prefix_space", true) ? config.value("prepend_scheme", "always") : "never";
  std::vector<PreTokenizer> stages{marking_spaces(Pattern::literal(" "), mark, prepend)};
  if (config.value("split", true)) {
    stages.push_back(splitting(Pattern::literal(mark), "MergedWithNext"));
  }
  return in_sequence(stages);
}

PreTokenizer piece_normalizer(const Json& config) {
  if (config.is_null()) return in_sequence({});
  const auto type = config.at("type").get<std::string>();
  if (type == "PrefixSpace") return prefixing(" ", false);
  if (type != "Metaspace") throw unsupported_stage("piece normalizer", type);
  const bool only_space = config.value("whitespace_match", "only_space") == "only_space";
  return marking_spaces(only_space ? Pattern::literal(" ") : Pattern::regex(R"(\s+)"),
                        config.at("replacement"), config.at("prepend"));
}

}  // namespace

Normalizer make_normalizer(const Json& config) {
  const std::string type = config.is_null() ? "" : config.at("type").get<std::string>();
  if (type == "Replace") return replacing(stage_pattern(config), config.at("content"));
  if (type == "Prepend") {
    return [prefix = config.at("prepend").get<std::string>()](const std::string& text) {
      return text.empty() ? text : prefix + text;
    };
  }
  std::vector<Normalizer> stages;
  if (type == "Sequence") {
    for (const Json& stage : config.at("normalizers")) stages.push_back(make_normalizer(stage));
  } else if (!type.empty() && type != "NFC" && type != "NFD" && type != "NFKC" && type != "NFKD") {
    throw unsupported_stage("normalizer", type);
  }
  return [stages](std::string text) {
    for (const Normalizer& stage : stages) text = stage(std::move(text));
    return text;
  };
}

PreTokenizer make_pre_tokenizer(const Json& config) {
  if (config.is_null()) return in_sequence({});
  const auto type = config.at("type").get<std::string>();
  if (type == "ByteLevel") return byte_level_stage(config);
  if (type == "Metaspace") return metaspace(config);
  if (type == "Split") {
    return splitting(stage_pattern(config), config.at("behavior"), config.value("invert", false));
  }
  if (type == "Digits") {
    return splitting(Pattern::regex(R"(\p{N})"),
                     config.value("individual_digits", false) ? "Isolated" : "Contiguous");
  }
  if (type == "Punctuation") {
    return splitting(Pattern::regex(R"([\p{P}$+<=>^`|~])"), config.value("behavior", "Isolated"));
  }
  if (type != "Sequence") throw unsupported_stage("pre-tokenizer", type);
  std::vector<PreTokenizer> stages;
  for (const Json& stage : config.at("pretokenizers")) stages.push_back(make_pre_tokenizer(stage));
  return in_sequence(stages);
}

PreTokenizer make_word_stages(const Json& piece_normalizer_config, const Json& pre_tokenizer_config,
                              bool byte_level) {
  std::vector<PreTokenizer> stages{piece_normalizer(piece_normalizer_config),
                                   make_pre_tokenizer(pre_tokenizer_config)};
  if (byte_level) stages.emplace_back(write_bytes_as_characters);
  return in_sequence(stages);
}

}  // namespace reprise
