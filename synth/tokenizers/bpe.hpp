// Byte-pair encoding of one word.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "synth/text_table.hpp"
#include "synth/tokenizer.hpp"

namespace reprise {

class Bpe {
 public:
  struct Options {
    // As in tiktoken: symbols are bytes, and two merge in the order of the id of their joined
    // text. Otherwise symbols are characters, and merge in the order of add_merge.
    bool ids_are_ranks = false;
    bool whole_words_first = false;  // A word that is in the vocabulary is not merged.
    bool byte_fallback = false;      // An unknown character becomes tokens such as <0x0A>.
    std::optional<std::string> unknown;
    bool fuse_unknown = false;
  };
  Options options;

  void add_token(std::string_view text, TokenId id);
  // After the tokens. False if the joined text is not one of them.
  bool add_merge(std::string_view left, std::string_view right);
  std::size_t vocabulary_size() const { return vocabulary_.size(); }

  void encode(std::string_view word, std::vector<TokenId>& ids);

 private:
  void encode_part(std::string_view part, std::vector<TokenId>& ids);
  std::vector<std::string_view> merged(std::string_view part) const;
  void add_ids(std::string_view symbol, std::vector<TokenId>& ids) const;

  TextTable vocabulary_;
  TextTable merges_;  // By joined text and the length of the left half.
  std::uint32_t merge_count_ = 0;
  std::bitset<1 << 16> neighbours_;  // Pairs of bytes that some token has side by side.
  TextTable known_parts_;
  std::vector<TokenId> known_ids_;  // Of each known part: their number, then the ids.
};

}  // namespace reprise
