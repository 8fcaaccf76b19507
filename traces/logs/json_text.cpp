#include "traces/logs/json_text.hpp"

namespace reprise::logs {
namespace {

// A backslash inside a string is itself escaped, so this holds in either direction.
bool is_bare_quote(std::string_view text, std::size_t at) {
  if (text[at] != '"') return false;
  std::size_t backslashes = 0;
  while (backslashes < at && text[at - backslashes - 1] == '\\') ++backslashes;
  return backslashes % 2 == 0;
}

// Gives `on_key` the object's own keys, and returns its size, or 0 if it does not end.
template <class OnKey>
std::size_t scan_object(std::string_view text, OnKey on_key) {
  if (!text.starts_with('{')) return 0;
  std::string_view last_string;
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      const std::size_t begin = at + 1;
      do {
        at = text.find('"', at + 1);
        if (at == std::string_view::npos) return 0;
      } while (!is_bare_quote(text, at));
      last_string = text.substr(begin, at - begin);
    }
    if (text[at] == ':' && depth == 1) on_key(last_string);
    if (text[at] == '{') ++depth;
    if (text[at] == '}' && --depth == 0) return at + 1;
  }
  return 0;
}

}  // namespace

std::vector<std::string_view> top_level_keys(std::string_view text) {
  std::vector<std::string_view> keys;
  scan_object(text, [&keys](std::string_view key) { keys.push_back(key); });
  return keys;
}

std::size_t leading_object_size(std::string_view text) {
  return scan_object(text, [](std::string_view) {});
}

std::size_t trailing_object_size(std::string_view text) {
  if (!text.ends_with('}')) return 0;
  bool quoted = false;
  std::size_t depth = 0;
  for (std::size_t at = text.size(); at-- > 0;) {
    if (is_bare_quote(text, at)) quoted = !quoted;
    if (quoted) continue;
    if (text[at] == '}') ++depth;
    if (text[at] == '{' && --depth == 0) return text.size() - at;
  }
  return 0;
}

}  // namespace reprise::logs
