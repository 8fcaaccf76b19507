#include "metrics/records/json_lines.hpp"

#include <fmt/core.h>

#include <istream>

#include "base/error.hpp"
#include "base/file_content.hpp"
#include "base/text.hpp"

namespace reprise {

bool read_json_lines(const Path& file, std::string_view what,
                     const std::function<void(const LineValue&)>& each) {
  FileContent content{file};
  std::istream in{&content};
  in.exceptions(std::ios::badbit);
  simdjson::dom::parser parser;
  std::size_t number = 0;
  const auto refuse = [&](std::string_view why) {
    return InputError{{file, number},
                      fmt::format("not {}: {}", what, why),
                      "Restore the file as the run wrote it, or delete this line."};
  };
  for (std::string line; std::getline(in, line);) {
    ++number;
    if (trimmed(line).empty()) continue;
    line.reserve(line.size() + simdjson::SIMDJSON_PADDING);
    const LineValue json = parser.parse(line);
    if (json.error() != simdjson::SUCCESS) {
      if (line.find("}\r{") != std::string::npos) throw refuse("lines end in CR alone, not in LF");
      if (in.eof() && (number > 1 || line.starts_with('{'))) return true;
      throw refuse("the line is not JSON in UTF-8");
    }
    try {
      each(json);
    } catch (const BadField& field) {
      throw refuse(fmt::format("\"{}\" is missing or wrong", field.name));
    }
  }
  return false;
}

}  // namespace reprise
