#include "synth/text/pieces.hpp"

namespace reprise {
namespace {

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
  if (const auto known = ids_.find(piece)) return *known;
  const auto id = static_cast<Id>(ids_.size());
  ids_.set(piece, id);
  texts_ += piece;
  text_starts_.push_back(static_cast<std::uint32_t>(texts_.size()));
  return id;
}

void Pieces::encode(const Tokenizer& tokenizer) {
  const Divider divider = find_divider(tokenizer);
  for (Id next = 0; next < ids_.size();) {
    std::string batch = "a" + divider.text;
    while (next < ids_.size() && batch.size() < kBatchBytes) {
      batch.append(text(next++)).append(divider.text);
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
