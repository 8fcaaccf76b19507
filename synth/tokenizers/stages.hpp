// The normalizers and pre-tokenizers of a tokenizer.json. Both throw UnsupportedTokenizer.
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

}  // namespace reprise
