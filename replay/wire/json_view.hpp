// The JSON of a server's event, read without unescaping or converting what nobody asks for.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.hpp"

namespace reprise {

// Looking into what is absent, or of another type, gives an absent value.
class JsonView {
 public:
  // A document is its nodes in order, each container followed by what it holds.
  struct Node {
    std::string_view key;
    std::string_view token;  // As written; of a container, only its opening bracket.
    std::size_t offset = 0;  // Of the token in the document.
    std::size_t size = 1;    // In nodes, this one included.
  };

  struct Iterator {
    const Node* node;
    JsonView operator*() const { return JsonView{node}; }
    void operator++() { node += node->size; }
    bool operator==(const Iterator&) const = default;
  };

  // Absent unless `text` is one JSON object. Valid until this thread's next call.
  // Tolerates what servers really send: invalid UTF-8, lone surrogates, NaN and huge numbers.
  static JsonView parse(std::string_view text);

  JsonView() = default;

  // False if absent or null.
  explicit operator bool() const { return node_ != nullptr && node_->token != "null"; }

  JsonView operator[](std::string_view key) const;

  // An object's values, or the objects in an array.
  Iterator begin() const { return {node_ ? node_ + 1 : nullptr}; }
  Iterator end() const { return {node_ ? node_ + node_->size : nullptr}; }
  JsonView first() const { return begin() == end() ? JsonView{} : *begin(); }

  std::string_view token() const { return node_ ? node_->token : std::string_view{}; }
  std::size_t offset() const { return node_->offset; }

  // A string between its quotes, still escaped. Empty for anything else.
  std::string_view text() const;
  std::string unescaped() const;

  // Absent unless this is a whole number that a request's token count could be.
  std::optional<Tokens> tokens() const;

 private:
  explicit JsonView(const Node* node) : node_{node} {}
  const Node* node_ = nullptr;
};

}  // namespace reprise
