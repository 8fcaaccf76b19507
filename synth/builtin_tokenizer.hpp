// The simulated engine's tokenizer, which has no vocabulary. A token is a run of letters, of digits
// or of punctuation, with the white space before it, and at most 16 bytes. Its id is its hash.
#pragma once

#include <string_view>
#include <vector>

#include "synth/tokenizer.hpp"

namespace reprise {

// Appends the tokens of `text`, which may be any bytes. Ids are below 2^24.
void builtin_encode(std::string_view text, std::vector<TokenId>& ids);

}  // namespace reprise
