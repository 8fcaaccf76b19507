#include "synth/tokenizers/bpe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <queue>

namespace reprise {
namespace {

constexpr std::size_t kMostKnownIds = 1 << 20;

std::size_t byte_pair(char first, char second) {
  return static_cast<unsigned char>(first) * 256U + static_cast<unsigned char>(second);
}

bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

struct MergeCandidate {
  std::uint32_t rank;
  std::size_t left;  // Byte offsets.
  std::size_t right;
  std::size_t end;
  auto operator<=>(const MergeCandidate&) const = default;
};

}  // namespace

void Bpe::add_token(std::string_view text, TokenId id) {
  vocabulary_.set(text, id);
  for (std::size_t at = 1; at < text.size(); ++at)
    neighbours_[byte_pair(text[at - 1], text[at])] = true;
}

bool Bpe::add_merge(std::string_view left, std::string_view right) {
  const std::string joined = std::string{left}.append(right);
  merges_.set(joined, merge_count_++, left.size());
  return vocabulary_.find(joined).has_value();
}

void Bpe::encode(std::string_view word, std::vector<TokenId>& ids) {
  if (const auto id = options.whole_words_first ? vocabulary_.find(word) : std::nullopt) {
    ids.push_back(static_cast<TokenId>(*id));
    return;
  }
  // Without a pre-tokenizer the word is the whole text. No merge can join two bytes that no token
  // has side by side, so it falls into short parts, most of which have been seen before.
  const std::size_t first = ids.size();
  std::size_t begin = 0;
  for (std::size_t end = 1; end <= word.size(); ++end) {
    if (end < word.size() &&
        (neighbours_[byte_pair(word[end - 1], word[end])] || continues_character(word[end]))) {
      continue;
    }
    encode_part(word.substr(begin, end - begin), ids);
    begin = end;
  }
  if (!options.fuse_unknown || !options.unknown) return;
  const auto unknown = vocabulary_.find(*options.unknown);
  const auto both_unknown = [&](std::uint32_t a, std::uint32_t b) {
    return a == b && a == unknown;
  };
  ids.erase(std::unique(ids.begin() + first, ids.end(), both_unknown), ids.end());
}

void Bpe::encode_part(std::string_view part, std::vector<TokenId>& ids) {
  auto at = known_parts_.find(part);
  if (!at) {
    if (known_ids_.size() > kMostKnownIds) {
      known_parts_ = {};
      known_ids_.clear();
    }
    at = known_ids_.size();
    known_parts_.set(part, *at);
    known_ids_.push_back(0);
    for (const std::string_view symbol : merged(part)) add_ids(symbol, known_ids_);
    known_ids_[*at] = static_cast<TokenId>(known_ids_.size() - *at - 1);
  }
  const auto known = known_ids_.begin() + *at;
  ids.insert(ids.end(), known + 1, known + 1 + *known);
}

std::vector<std::string_view> Bpe::merged(std::string_view part) const {
  // Symbols by the offset at which they start. An end of 0 marks one that was merged away.
  std::vector<std::size_t> end_of(part.size() + 1);
  std::vector<std::size_t> previous(part.size() + 1);
  std::priority_queue<MergeCandidate, std::vector<MergeCandidate>, std::greater<>> queue;
  const auto consider = [&](std::size_t left, std::size_t right) {
    if (left == right || right == part.size()) return;
    const std::string_view joined = part.substr(left, end_of[right] - left);
    const auto rank =
        options.ids_are_ranks ? vocabulary_.find(joined) : merges_.find(joined, right - left);
    if (rank) queue.push({*rank, left, right, end_of[right]});
  };

  for (std::size_t at = 0; at < part.size(); at = end_of[at]) {
    std::size_t end = at + 1;
    while (!options.ids_are_ranks && end < part.size() && continues_character(part[end])) ++end;
    end_of[at] = end;
    previous[end] = at;
    consider(previous[at], at);
  }
  while (!queue.empty()) {
    const MergeCandidate best = queue.top();
    queue.pop();
    if (end_of[best.left] != best.right || end_of[best.right] != best.end) continue;
    end_of[best.left] = best.end;
    end_of[best.right] = 0;
    previous[best.end] = best.left;
    consider(previous[best.left], best.left);
    consider(best.left, best.end);
  }
  std::vector<std::string_view> symbols;
  for (std::size_t at = 0; at < part.size(); at = end_of[at]) {
    symbols.push_back(part.substr(at, end_of[at] - at));
  }
  return symbols;
}

void Bpe::add_ids(std::string_view symbol, std::vector<TokenId>& ids) const {
  const auto add = [&](std::string_view text) {
    const auto id = vocabulary_.find(text);
    if (id) ids.push_back(static_cast<TokenId>(*id));
    return id.has_value();
  };
  if (add(symbol)) return;
  const std::size_t before = ids.size();
  bool spelled = options.byte_fallback;
  for (const unsigned char byte : symbol) spelled = spelled && add(fmt::format("<0x{:02X}>", byte));
  if (spelled) return;
  ids.resize(before);
  if (options.unknown) add(*options.unknown);
}

}  // namespace reprise
