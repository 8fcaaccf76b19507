// The normalizers and pre-tokenizers of a tokenizer.json. Each throws UnsupportedTokenizer.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.hpp"

namespace reprise {

// Changes a stretch of text between added tokens. Unicode normal forms are taken as met already.
using Normalizer = std::function<std::string(std::string)>;
Normalizer make_normalizer(const Json& config);

// Splits and rewrites words. `at_start`: the first of them begins the whole text.
using PreTokenizer = std::function<void(std::vector<std::string>& words, bool at_start)>;
PreTokenizer make_pre_tokenizer(const Json& config);

// All that lies between the normalizer and the model. Version 2.0 of the format moved parts of the
// pre-tokenizer to a piece normalizer before it, and to the model's `byte_level`.
PreTokenizer make_word_stages(const Json& piece_normalizer_config, const Json& pre_tokenizer_config,
                              bool byte_level);

}  // namespace reprise
