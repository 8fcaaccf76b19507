// Reads the files that a run appends to. For source files only, as simdjson is slow to compile.
#pragma once

#include <simdjson.h>

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/units.hpp"

namespace reprise {

// What `each` throws for a line that is JSON of the wrong shape.
struct BadField {
  std::string name;
};

using LineValue = simdjson::simdjson_result<simdjson::dom::element>;

template <class T>
T value_as(const LineValue& value, std::string_view name) {
  T result{};
  if (value.get(result) != simdjson::SUCCESS) throw BadField{std::string{name}};
  return result;
}

inline Duration value_as_duration(const LineValue& value, std::string_view name) {
  // Some 70 years: sums and differences of times cannot overflow.
  constexpr Duration kLongest = Duration::max() / 4;
  const Duration duration{value_as<std::int64_t>(value, name)};
  if (duration > kLongest || duration < -kLongest) throw BadField{std::string{name}};
  return duration;
}

// The enumerator whose name, among `words`, is the value.
template <class Enum>
Enum value_as_enum(const LineValue& value, std::string_view name,
                   std::span<const std::string_view> words) {
  const auto word = std::ranges::find(words, value_as<std::string_view>(value, name));
  if (word == words.end()) throw BadField{std::string{name}};
  return static_cast<Enum>(word - words.begin());
}

// Calls `each` for every line, and returns whether the last one was unfinished. `what` says what a
// line is, for the InputError about any other that is not.
bool read_json_lines(const Path& file, std::string_view what,
                     const std::function<void(const LineValue&)>& each);

}  // namespace reprise
