// A reader for each format of tokenizer file. Each throws InputError.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "synth/tokenizer.hpp"
#include "traces/source.hpp"

namespace reprise {

using Encoder = std::function<std::vector<TokenId>(std::string_view)>;

// For readers that do not know the file. The caller turns it into a tokenizer_error.
struct UnsupportedTokenizer : std::runtime_error {
  using runtime_error::runtime_error;
};

inline InputError tokenizer_error(const Where& at, const std::string& problem) {
  return {at, problem,
          "Name a BPE tokenizer.json, a tiktoken, tekken or SentencePiece file, or use "
          "--tokenizer server to count with the server's own tokenizer."};
}

Encoder read_tokenizer_json(Source& source);
Encoder read_tekken(Source& source);
Encoder read_tiktoken(Source& source);
Encoder read_sentencepiece(const Path& path);

}  // namespace reprise
