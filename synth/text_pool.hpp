// Text made once per tokenizer, already JSON-escaped, in pieces whose token counts add up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/units.hpp"
#include "synth/text/pool_data.hpp"
#include "synth/tokenizer.hpp"

namespace reprise {

// Token ids are written with a comma before each.
enum class Spelling : std::uint8_t { text, token_ids };

// The first `tokens` tokens of each of `count` blocks with consecutive ids. A block's text starts
// with a colon and ends with a letter, so blocks can be joined in any order and survive trimming.
struct Stretch {
  Spelling spelling = Spelling::text;
  std::uint64_t scope = 0;  // From TextPool::scope.
  std::uint64_t first = 0;
  std::uint64_t count = 1;
  Tokens block_size;
  Tokens tokens;
};

// Immutable once made, so threads share it.
class TextPool {
 public:
  static constexpr std::size_t kMaxCellBytes = kMaxPassageBytes + kStampTokens * sizeof(PoolWord);

  // How much of a stretch is written.
  struct Cursor {
    std::uint64_t block = 0;
    std::uint64_t cell = 0;
  };

  // Loads the pool from the user's cache folder, or builds, checks and saves it. The tokenizer is
  // not needed afterwards. Throws InputError if its token counts would not add up.
  TextPool(const Tokenizer& tokenizer, std::uint64_t seed);

  // The key of one space of block ids.
  std::uint64_t scope(std::string_view name) const;

  // In bytes.
  std::size_t size(const Stretch& stretch) const;

  // Writes whole cells while `out` has kMaxCellBytes left, and may spoil those bytes. Returns the
  // number written. The stretch is done when at.block is its count.
  std::size_t write(const Stretch& stretch, Cursor& at, std::span<char> out) const;

  // "[rid:H]\n\n" for the lowercase hex digits H.
  std::string marker(std::string_view digits, Spelling spelling) const;
  // The length of a marker of 12 digits as token ids. As text, it depends on the digits.
  Tokens marker_token_ids() const;

 private:
  template <class Sink>
  void produce(const Stretch& stretch, Cursor& at, Sink& sink) const;
  std::string whole(const Stretch& stretch) const;
  void check(const Tokenizer& tokenizer) const;

  PoolData data_;
  std::uint64_t seed_;
};

}  // namespace reprise
