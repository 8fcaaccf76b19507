#include "traces/logs/formats.hpp"

#include <algorithm>
#include <string>

#include "base/text.hpp"

namespace reprise {
namespace {

// The first records of a JSONL file, or nothing if it is no such file. They are searched and not
// parsed, as a record can be longer than the head. Quotes inside strings are escaped, so what a
// message merely says never matches.
class OpeningRecords {
 public:
  explicit OpeningRecords(std::string_view head) {
    constexpr int kRecords = 8;
    int strays = 0;
    for (int records = 0; records < kRecords && !head.empty();) {
      const std::string_view line = trimmed(head.substr(0, head.find('\n')));
      head.remove_prefix(std::min(head.find('\n'), head.size() - 1) + 1);
      if (line.starts_with('{') && line.size() > 1) {
        lines_.push_back(line);
        ++records;
      } else if (!line.empty() && lines_.empty() && ++strays > 1) {
        return;  // One stray line may be the rest of a record that was cut off.
      }
    }
  }

  // Whether one record has all these names or values.
  bool have(std::initializer_list<std::string_view> words) const {
    return std::any_of(lines_.begin(), lines_.end(), [words](std::string_view line) {
      return std::all_of(words.begin(), words.end(), [line](std::string_view word) {
        return line.find('"' + std::string{word} + '"') != std::string_view::npos;
      });
    });
  }

 private:
  std::vector<std::string_view> lines_;
};

bool is_bailian(std::string_view head) {
  return OpeningRecords{head}.have({"parent_chat_id", "input_length"});
}

bool is_mooncake(std::string_view head) {
  return OpeningRecords{head}.have({"input_length", "output_length"});
}

}  // namespace

std::vector<Format> log_formats() {
  return {{"Qwen-Bailian", is_bailian, logs::read_bailian},
          {"Mooncake", is_mooncake, logs::read_mooncake}};
}

}  // namespace reprise
