#include "synth/text/pieces.hpp"

#include <algorithm>

namespace reprise {
namespace {

// Small enough for any server's request limit and context, which some check on /tokenize.
constexpr std::size_t kBatchBytes = 16'000;

bool is_ascii_letter(char c) { return static_cast<unsigned>((c | 0x20) - 'a') < 26; }

struct Divider {
  std::string text;
  TokenId token = 0;
};

// A word that is one token and is in no rule, to tell the pieces of a batch apart.
Divider find_divider(const Tokenizer& tokenizer) {
  const std::size_t alone = tokenizer.encode("a").size();
  for (const std::string word : {" music", " church", " river", " mother"}) {
    const std::vector<TokenId> tokens = tokenizer.encode("a" + word);
    if (tokens.size() == alone + 1) return {word, tokens.back()};
  }
  throw unfit_tokenizer("it has no single tokens for common English words");
}

}  // namespace

std::size_t piece_length(std::string_view text) {
  for (std::size_t at = 1; at < text.size(); ++at) {
    // Some patterns keep "'s" with its word, and some vocabularies have tags such as "<code>".
    if (is_ascii_letter(text[at - 1]) && !is_ascii_letter(text[at]) && text[at] != '\'' &&
        text[at] != '>') {
      return at;
    }
  }
  return !text.empty() && is_ascii_letter(text.back()) ? text.size() : 0;
}

InputError unfit_tokenizer(const std::string& because) {
  return {"cannot make text of exact length with this tokenizer: " + because,
          "Name the served model's own tokenizer, or try --tokenizer server. With --tokenizer "
          "builtin, lengths are approximate."};
}

Pieces::Id Pieces::add(std::string_view piece) {
  if (const auto known = ids_.find(piece); known != ids_.end()) return known->second;
  const auto id = static_cast<Id>(texts_.size());
  ids_.emplace(texts_.emplace_back(piece), id);
  return id;
}

void Pieces::encode(const Tokenizer& tokenizer) {
  ids_ = {};
  const Divider divider = find_divider(tokenizer);
  for (std::size_t next = 0; next < texts_.size();) {
    std::string batch = "a" + divider.text;
    while (next < texts_.size() && batch.size() < kBatchBytes) {
      batch.append(texts_[next++]).append(divider.text);
    }
    bool started = false;
    for (const TokenId token : tokenizer.encode(batch)) {
      if (started && token == divider.token) {
        starts_.push_back(static_cast<std::uint32_t>(tokens_.size()));
      } else if (started) {
        tokens_.push_back(token);
      }
      started = started || token == divider.token;
    }
    if (starts_.size() != next + 1) throw unfit_tokenizer("its tokens span several words");
  }
}

}  // namespace reprise
