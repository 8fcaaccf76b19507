#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fetch.hpp"
#include "traces/format.hpp"

namespace reprise {

using TokenId = std::int32_t;

// For one thread at a time.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  // Adds no special tokens. Text is taken to be in the Unicode normal form that the model wants.
  virtual std::vector<TokenId> encode(std::string_view text) const = 0;

  // Equal for tokenizers that encode alike; recorded in results and used as a cache key.
  virtual std::string checksum() const = 0;
};

// A file, a folder or a Hugging Face name; "builtin" is that of the simulated engine and needs
// no file. Throws InputError, as may the first encode(), which parses the file.
std::unique_ptr<Tokenizer> load_tokenizer(const std::string& name,
                                          const std::string& revision = "main");

// The same, for the readers of traces.
inline Tokenize load_tokenize(const std::string& name, const std::string& revision = "main") {
  const std::shared_ptr<const Tokenizer> tokenizer = load_tokenizer(name, revision);
  return [tokenizer](std::string_view text) { return tokenizer->encode(text); };
}

// Counts with the /tokenize route below `root_url`. Null if the server has none or
// does not answer. encode() throws RunError.
std::unique_ptr<Tokenizer> server_tokenizer(const std::string& root_url, const std::string& model,
                                            const Access& access);

}  // namespace reprise
