#include "replay/wire/event_shape.hpp"

#include <algorithm>

namespace reprise {
namespace {

// Up to the closing quote, or to a character that no JSON string holds.
std::size_t leading_string_bytes(std::string_view text) {
  bool escaped = false;
  std::size_t size = 0;
  for (; size < text.size(); ++size) {
    const auto c = static_cast<unsigned char>(text[size]);
    if (c < 0x20) return escaped ? size - 1 : size;
    if (c == '"' && !escaped) break;
    escaped = c == '\\' && !escaped;
  }
  return size;
}

std::size_t leading_digits(std::string_view text) {
  std::size_t size = 0;
  while (size < text.size() && text[size] >= '0' && text[size] <= '9') ++size;
  return size;
}

}  // namespace

void EventShape::learn(std::string_view name, std::string_view data, JsonView json, JsonView text) {
  constexpr std::size_t kLongestWorthKeeping = 4096;
  holes_.clear();
  if (data.size() > kLongestWorthKeeping) return;
  name_ = name;
  data_ = data;
  const auto add_string = [&](JsonView string, bool may_be_empty) {
    const std::size_t begin = string.offset() + 1;
    holes_.push_back({begin, begin + string.text().size(), false, may_be_empty});
  };
  add_string(text, false);
  if (const JsonView padding = json["obfuscation"]; !padding.text().empty()) {
    add_string(padding, true);
  }
  if (const JsonView number = json["sequence_number"]; leading_digits(number.token()) > 0) {
    const std::size_t begin = number.offset();
    holes_.push_back({begin, begin + leading_digits(number.token()), true, false});
  }
  std::ranges::sort(holes_, {}, &Hole::begin);
}

bool EventShape::matches(std::string_view name, std::string_view data) const {
  if (holes_.empty() || name != name_) return false;
  const std::string_view learnt = data_;
  std::size_t at = 0;
  for (const Hole& hole : holes_) {
    if (!data.starts_with(learnt.substr(at, hole.begin - at))) return false;
    data.remove_prefix(hole.begin - at);
    const std::size_t size = hole.digits ? leading_digits(data) : leading_string_bytes(data);
    if (size == 0 && !hole.may_be_empty) return false;
    data.remove_prefix(size);
    at = hole.end;
  }
  return data == learnt.substr(at);
}

}  // namespace reprise
