// Text made once per tokenizer, already JSON-escaped, in pieces whose token counts add up.
#pragma once

#include <cstdint>

#include "synth/tokenizer.hpp"

namespace reprise {

// Immutable once made, so threads share it.
class TextPool {
 public:
  TextPool(const Tokenizer& tokenizer, std::uint64_t seed);
};

}  // namespace reprise
