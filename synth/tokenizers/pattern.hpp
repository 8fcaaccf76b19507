// The regular expressions with which tokenizers split text.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

class Pattern {
 public:
  struct Part {
    std::string_view text;
    bool matched = false;
  };

  // In Oniguruma's syntax, as in tokenizer.json. Throws UnsupportedTokenizer.
  static Pattern regex(std::string_view source);
  static Pattern literal(std::string_view text);

  // All of `text`, as matches and what lies between them. None is empty.
  std::vector<Part> parts(std::string_view text) const;

 private:
  Pattern(const std::string& source, unsigned options);

  struct Compiled;
  std::shared_ptr<Compiled> compiled_;
};

}  // namespace reprise
