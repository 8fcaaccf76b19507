// A shortcut around parsing. A stream's content events are nearly always the same bytes around
// another string, and an event that differs from a parsed one only there means the same.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "replay/wire/json_view.hpp"

namespace reprise {

class EventShape {
 public:
  // `json` is `data` parsed, and `text` the string in it that made it a content event.
  void learn(std::string_view name, std::string_view data, JsonView json, JsonView text);

  // Whether this is the event learnt but for its text, which is not empty, and for fields that
  // vary and mean nothing to us.
  bool matches(std::string_view name, std::string_view data) const;

 private:
  // A string's characters or a number's digits in data_.
  struct Hole {
    std::size_t begin;
    std::size_t end;
    bool digits;
    bool may_be_empty;
  };

  std::string name_;
  std::string data_;
  std::vector<Hole> holes_;  // In order.
};

}  // namespace reprise
