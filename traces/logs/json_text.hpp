// Looks at the braces and quotes of JSON text that cannot be parsed, as it is cut or damaged.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace reprise::logs {

// Of the object that `text` begins with, as far as `text` goes.
std::vector<std::string_view> top_level_keys(std::string_view text);

// Of the object that `text` begins with, or 0 if it does not end.
std::size_t leading_object_size(std::string_view text);

// Of the object that `text` ends with, or 0 if it does not begin.
std::size_t trailing_object_size(std::string_view text);

}  // namespace reprise::logs
