#include "synth/text_pool.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <nlohmann/json.hpp>
#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "base/json.hpp"
#include "base/progress.hpp"
#include "base/random.hpp"
#include "synth/text/pieces.hpp"

namespace reprise {
namespace {

struct ByteCounter {
  std::size_t size = 0;
  static bool has_room() { return true; }
  void add(const PoolWord& word) { size += word.size; }
  void add(const char* /*bytes*/, std::size_t count) { size += count; }
};

struct ByteWriter {
  char* at;
  char* end;
  bool has_room() const { return static_cast<std::size_t>(end - at) >= TextPool::kMaxCellBytes; }
  void add(const PoolWord& word) {
    const std::size_t size = word.size;
    std::memcpy(at, &word, sizeof word);
    at += size;
  }
  void add(const char* bytes, std::size_t count) { at = std::copy_n(bytes, count, at); }
};

// Takes the next digit of `key`, read as a fraction in mixed radix.
std::uint32_t draw_word(std::uint64_t& key, PoolRange words) {
  const __uint128_t product = static_cast<__uint128_t>(key) * words.size;
  key = static_cast<std::uint64_t>(product);
  return words.begin + static_cast<std::uint32_t>(product >> 64);
}

std::string comma_ids(std::span<const TokenId> ids) {
  std::string text;
  for (const TokenId id : ids) text += fmt::format(",{}", id);
  return text;
}

}  // namespace

TextPool::TextPool(const Tokenizer& tokenizer, std::uint64_t seed) : seed_{seed} {
  const Path path = saved_pool_path(tokenizer);
  if (auto saved = load_pool(path)) {
    data_ = std::move(*saved);
    return;
  }
  if (progress_on_terminal()) show_progress("Preparing text for this tokenizer, once");
  data_ = build_pool(tokenizer);
  malloc_trim(
      0);  // Building frees many small objects, which would count as ours for the whole run.
  check(tokenizer);
  save_pool(data_, path);
  end_progress();
}

std::uint64_t TextPool::scope(std::string_view name) const {
  return XXH3_64bits_withSeed(name.data(), name.size(), seed_);
}

template <class Sink>
void TextPool::produce(const Stretch& stretch, Cursor& at, Sink& sink) const {
  const SpelledPool& pool = data_.spelled[static_cast<std::size_t>(stretch.spelling)];
  const PoolWord* words = pool.words.data();
  const PoolRange* classes = data_.words_of_class.data();
  const auto tokens = static_cast<std::uint64_t>(stretch.tokens.n);
  const std::uint64_t cells_per_block = (stretch.block_size.n + kCellTokens - 1) / kCellTokens;

  while (at.block < stretch.count && sink.has_room()) {
    const std::uint64_t id = stretch.first + at.block;
    const std::uint64_t length =
        std::min<std::uint64_t>(kCellTokens, tokens - at.cell * kCellTokens);
    // Consecutive blocks take consecutive passages, so a prompt reads on across them.
    const auto place = static_cast<std::uint32_t>(stretch.scope + id * cells_per_block + at.cell);
    std::uint64_t key = mix(mix(stretch.scope + at.cell) + id * kGoldenGamma);
    const auto& shape = kStampShapes[place % kStampShapes.size()];

    // A block must not end with the colon, which would merge with the next block's.
    const bool lone_word = length == 1 && (at.cell > 0 || stretch.block_size.n == 1);
    sink.add(words[lone_word ? draw_word(key, classes[0]) : 0]);
    if (length >= kStampTokens) {
#pragma GCC unroll 10
      for (const auto word_class : shape) sink.add(words[draw_word(key, classes[word_class])]);
    } else {
      for (std::size_t n = 1; n < length; ++n) sink.add(words[draw_word(key, classes[0])]);
    }
    if (length > kStampTokens) {
      const PoolRange choices = data_.passages_of_length[length - kStampTokens];
      const PoolRange passage = pool.passages[choices.begin + place % choices.size];
      sink.add(pool.bytes.data() + passage.begin, passage.size);
    }
    if (++at.cell * kCellTokens >= tokens) at = {at.block + 1, 0};
  }
}

std::size_t TextPool::size(const Stretch& stretch) const {
  Cursor at;
  ByteCounter counter;
  produce(stretch, at, counter);
  return counter.size;
}

std::size_t TextPool::write(const Stretch& stretch, Cursor& at, std::span<char> out) const {
  // Copies, which the compiler knows that the bytes written cannot change.
  Cursor cursor = at;
  ByteWriter writer{out.data(), out.data() + out.size()};
  produce(Stretch{stretch}, cursor, writer);
  at = cursor;
  return writer.at - out.data();
}

std::string TextPool::marker(std::string_view digits, Spelling spelling) const {
  if (spelling == Spelling::text) return fmt::format("[rid:{}]\\n\\n", digits);
  std::vector<TokenId> ids = data_.marker_open;
  for (const char digit : digits) {
    ids.push_back(data_.marker_digits.at(std::string_view{"0123456789abcdef"}.find(digit)));
  }
  return comma_ids(ids) + comma_ids(data_.marker_close);
}

Tokens TextPool::marker_token_ids() const {
  return {static_cast<std::int64_t>(data_.marker_open.size() + 12 + data_.marker_close.size())};
}

std::string TextPool::whole(const Stretch& stretch) const {
  std::string bytes(size(stretch) + kMaxCellBytes, '\0');
  Cursor at;
  bytes.resize(write(stretch, at, bytes));
  return bytes;
}

// Encodes samples again. The first token may differ, as some tokenizers put a space before it.
void TextPool::check(const Tokenizer& tokenizer) const {
  std::vector<Stretch> samples;
  for (const std::int64_t tail : {1, 2}) samples.push_back({.block_size{64}, .tokens{tail}});
  for (std::uint64_t n = 0; n < 32; ++n) {
    const Tokens size{n < 8 ? 9 + 7 * static_cast<std::int64_t>(n) : 64};
    samples.push_back({.scope = mix(n), .count = 48, .block_size = size, .tokens = size});
  }
  for (Stretch& sample : samples) {
    const auto text = try_parse_json('"' + whole(sample) + '"').get<std::string>();
    const std::vector<TokenId> found = tokenizer.encode(text);
    sample.spelling = Spelling::token_ids;
    const std::string planned = whole(sample);
    const std::size_t count = sample.count * sample.tokens.n;
    if (found.size() != count || !planned.ends_with(comma_ids(std::span{found}.subspan(1)))) {
      throw unfit_tokenizer(fmt::format(
          "its tokens change when words are joined (a sample of {} tokens became {} other ones)",
          count, found.size()));
    }
  }
}

}  // namespace reprise
