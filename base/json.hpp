// JSON documents off the timing path. Source files add <nlohmann/json.hpp>, which is slow to
// compile, only if they look inside one.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

#include "base/files.hpp"

namespace reprise {

using Json = nlohmann::ordered_json;

// Invalid UTF-8 becomes U+FFFD. An indent of -1 gives one line.
std::string to_text(const Json& json, int indent = -1);

// `text` as a JSON string, quotes included.
std::string json_string(std::string_view text);

// A discarded value (is_discarded) if `text` is not JSON or nests deeper than 100 levels.
Json try_parse_json(std::string_view text);

// Throws InputError naming the line.
Json read_json_file(const Path& path);

}  // namespace reprise
