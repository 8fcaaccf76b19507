// What a pool holds. Text comes in cells of up to 64 tokens: a stamp, which is a short sentence
// drawn word by word from a 64-bit key and makes the cell unique, then a ready-made passage.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "synth/tokenizer.hpp"

namespace reprise {

inline constexpr std::size_t kCellTokens = 64;
inline constexpr std::size_t kStampWords = 10;
inline constexpr std::size_t kStampTokens = 1 + kStampWords;  // It opens with a colon.
inline constexpr std::size_t kPassageTokens = kCellTokens - kStampTokens;
inline constexpr std::size_t kMaxPassageBytes = 768;

// The rules that list the stamps' words.
inline constexpr std::array<std::string_view, 6> kWordClasses{"noun", "verb",  "adj",
                                                              "det",  "modal", "prep"};
// Sentences, as indices of kWordClasses.
inline constexpr std::array<std::array<std::uint8_t, kStampWords>, 4> kStampShapes{{
    {1, 3, 2, 0, 0, 5, 3, 2, 0, 0},
    {3, 2, 0, 0, 4, 1, 3, 2, 0, 0},
    {1, 2, 0, 0, 5, 0, 0, 5, 3, 0},
    {3, 0, 0, 4, 1, 0, 0, 5, 2, 0},
}};

struct PoolRange {
  std::uint32_t begin = 0;
  std::uint32_t size = 0;
};

// One token. It is copied whole, which is faster than copying `size` bytes.
struct PoolWord {
  std::array<char, 15> bytes{};
  std::uint8_t size = 0;
};

// The pool written either as JSON-escaped text, or as ids with a comma before each.
struct SpelledPool {
  std::vector<char> bytes;
  std::vector<PoolRange> passages;  // Of `bytes`.
  std::vector<PoolWord> words;      // The first is the colon.
};

struct PoolData {
  std::array<SpelledPool, 2> spelled;  // Text, then ids.
  // Of `passages`, by their tokens. Those of full length continue one another.
  std::vector<PoolRange> passages_of_length;
  std::vector<PoolRange> words_of_class;
  std::vector<TokenId> marker_open;
  std::vector<TokenId> marker_digits;  // 0 to f.
  std::vector<TokenId> marker_close;
};

// Throws InputError if the tokenizer is unfit.
PoolData build_pool(const Tokenizer& tokenizer);

// Where the pool of this tokenizer and of today's rules is kept.
Path saved_pool_path(const Tokenizer& tokenizer);
// None if the file is missing or damaged.
std::optional<PoolData> load_pool(const Path& path);
// Does nothing if the file cannot be written.
void save_pool(const PoolData& data, const Path& path);

}  // namespace reprise
