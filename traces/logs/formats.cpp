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

// A body may be an object or, with its quotes escaped, a string.
bool is_request_log(std::string_view head) {
  const OpeningRecords records{head};
  return records.have({"messages", "role"}) || records.have({"messages\\", "role\\"});
}

bool is_bailian(std::string_view head) {
  return OpeningRecords{head}.have({"parent_chat_id", "input_length"});
}

bool is_mooncake(std::string_view head) {
  const OpeningRecords records{head};
  return records.have({"input_length", "output_length"}) && !records.have({"messages"});
}

bool is_codex(std::string_view head) {
  const OpeningRecords records{head};
  return records.have({"session_meta", "payload"}) || records.have({"event_msg", "payload"}) ||
         records.have({"response_item", "payload"});
}

// Its header may be spread over lines.
bool is_gemini(std::string_view head) {
  const auto has = [start = head.substr(0, 1024)](std::string_view name) {
    return start.find(name) != std::string_view::npos;
  };
  return head.starts_with('{') &&
         (has(R"("projectHash")") || (has(R"("lastUpdated")") && has(R"("messages")")));
}

bool is_claude_code(std::string_view head) {
  const OpeningRecords records{head};
  if (records.have({"parentUuid"}) || records.have({"leafUuid"}) ||
      records.have({"file-history-snapshot"}) || records.have({"queue-operation"})) {
    return true;
  }
  return !is_request_log(head) &&
         (records.have({"type", "sessionId"}) || records.have({"assistant", "message", "uuid"}));
}

}  // namespace

std::vector<Format> log_formats() {
  return {{"Qwen-Bailian", is_bailian, logs::read_bailian},
          {"Mooncake", is_mooncake, logs::read_mooncake},
          {"Codex CLI", is_codex, logs::read_codex},
          {"Gemini CLI", is_gemini, logs::read_gemini},
          {"Claude Code", is_claude_code, logs::read_claude_code},
          {"request log", is_request_log, logs::read_request_logs}};
}

}  // namespace reprise
