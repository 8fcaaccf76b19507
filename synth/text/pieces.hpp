// Text cut where tokenizers always split: after a letter, before anything else. The tokens of
// pieces that are joined are therefore those of the pieces, and each piece is encoded only once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "synth/text_table.hpp"
#include "synth/tokenizer.hpp"

namespace reprise {

// The length of the first piece of `text`, or 0 if it has no whole one.
std::size_t piece_length(std::string_view text);

// For a tokenizer with which text cannot be made exact.
InputError unfit_tokenizer(const std::string& because);

class Pieces {
 public:
  using Id = std::uint32_t;

  // Fits a context of 4,096 tokens, against which some servers check even what they only count.
  static constexpr std::size_t kBatchBytes = 4000;

  // `piece` starts with a sign, a digit or white space, and is whole.
  Id add(std::string_view piece);

  // After the last add(). Takes few calls of the tokenizer, which may be a server.
  void encode(const Tokenizer& tokenizer);

  std::string_view text(Id piece) const {
    return {texts_.data() + text_starts_[piece], texts_.data() + text_starts_[piece + 1]};
  }
  // As they are after a letter.
  std::span<const TokenId> tokens(Id piece) const {
    return {tokens_.data() + starts_[piece], tokens_.data() + starts_[piece + 1]};
  }

 private:
  TextTable ids_;
  std::string texts_;
  std::vector<std::uint32_t> text_starts_{0};
  std::vector<TokenId> tokens_;
  std::vector<std::uint32_t> starts_{0};
};

}  // namespace reprise
