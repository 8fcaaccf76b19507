#include "replay/wire/json_view.hpp"

#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

namespace reprise {
namespace {

// Copies a document's structure into nodes. Each method returns false on malformed JSON.
class JsonFlattener {
 public:
  const JsonView::Node* flatten(std::string_view text) {
    text_.assign(text).append(simdjson::SIMDJSON_PADDING, '\0');
    simdjson::ondemand::document document;
    const auto iterate = [&] {
      return parser_.iterate(text_.data(), text.size(), text_.size()).get(document);
    };
    auto error = iterate();
    if (error == simdjson::UTF8_ERROR) {
      std::ranges::replace_if(
          text_, [](char c) { return (c & 0x80) != 0; }, '?');
      error = iterate();
    }
    simdjson::ondemand::object root;
    if (error || document.get_object().get(root)) return nullptr;
    nodes_.assign(1, {.token = "{"});
    if (!add_fields(root, 0)) return nullptr;
    if (document.current_location().error() != simdjson::OUT_OF_BOUNDS) return nullptr;
    nodes_[0].size = nodes_.size();
    return nodes_.data();
  }

 private:
  static constexpr int kDeepestRead = 7;  // No API keeps what we read any deeper.

  bool add_fields(simdjson::ondemand::object object, int depth) {
    for (auto field : object) {
      std::string_view key;
      simdjson::ondemand::value value;
      if (field.unescaped_key().get(key) || field.value().get(value)) return false;
      if (!add(key, value, depth + 1)) return false;
    }
    return true;
  }

  // Other elements, such as a million token ids, are skipped.
  bool add_objects(simdjson::ondemand::array array, int depth) {
    for (auto element : array) {
      simdjson::ondemand::value value;
      if (element.get(value)) return false;
      if (value.raw_json_token().starts_with('{') && !add({}, value, depth + 1)) return false;
    }
    return true;
  }

  bool add(std::string_view key, simdjson::ondemand::value value, int depth) {
    std::string_view token = value.raw_json_token();
    while (!token.empty() && static_cast<unsigned char>(token.back()) <= ' ')
      token.remove_suffix(1);
    if (token.empty() || token == "," || token == ":" || token == "}" || token == "]") return false;
    const std::size_t at = nodes_.size();
    nodes_.push_back({key, token, static_cast<std::size_t>(token.data() - text_.data())});
    if (depth == kDeepestRead) return true;
    if (token[0] == '{') {
      simdjson::ondemand::object object;
      if (value.get_object().get(object) || !add_fields(object, depth)) return false;
    } else if (token[0] == '[') {
      simdjson::ondemand::array array;
      if (value.get_array().get(array) || !add_objects(array, depth)) return false;
    }
    nodes_[at].size = nodes_.size() - at;
    return true;
  }

  simdjson::ondemand::parser parser_;
  std::string text_;
  std::vector<JsonView::Node> nodes_;
};

}  // namespace

JsonView JsonView::parse(std::string_view text) {
  thread_local JsonFlattener flattener;
  return JsonView{flattener.flatten(text)};
}

JsonView JsonView::operator[](std::string_view key) const {
  for (const JsonView field : *this) {
    if (field.node_->key == key) return field;
  }
  return {};
}

std::string_view JsonView::text() const {
  const std::string_view quoted = token();
  if (quoted.size() < 2 || quoted.front() != '"' || quoted.back() != '"') return {};
  return quoted.substr(1, quoted.size() - 2);
}

std::string JsonView::unescaped() const {
  if (text().empty()) return {};
  simdjson::dom::parser parser;
  std::string_view plain;
  if (parser.parse(token().data(), token().size()).get(plain)) plain = text();
  return std::string{plain};
}

std::optional<Tokens> JsonView::tokens() const {
  constexpr double kMostTokens = 100e6;
  const std::string_view digits = token();
  double count = 0;
  const auto parsed = std::from_chars(digits.begin(), digits.end(), count);
  if (parsed.ec != std::errc{} || parsed.ptr != digits.end()) return std::nullopt;
  if (count != std::floor(count) || count < 0 || count > kMostTokens) return std::nullopt;
  return Tokens{static_cast<std::int64_t>(count)};
}

}  // namespace reprise
