// Tokenizer files of every format, which is told from the content.
#include "synth/tokenizer.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace reprise {

void fuzz(unsigned variant, std::string_view text) {
  const auto tokenizer = load_tokenizer(scratch_file("tokenizer", text));
  const std::string_view sample = variant % 2 == 0 ? "ab abc: 12 é€\n\n  it's" : "a\xff<s>b";
  const auto ids = tokenizer->encode(sample);
  require(tokenizer->encode(sample) == ids, "encoding is repeatable");
}

}  // namespace reprise
