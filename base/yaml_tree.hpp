// A YAML file whose values know their lines, so that each complaint can name one.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"

namespace reprise {

// Its accessors throw InputError if the value is of another kind.
struct YamlValue {
  enum class Kind : std::uint8_t { scalar, list, mapping };

  Where where;
  std::string key;  // Its own, or that of the list it is in.
  Kind kind = Kind::scalar;
  std::string scalar;
  std::vector<YamlValue> children;

  const std::string& text() const;
  // A list's values, or this value alone.
  std::vector<YamlValue> items() const;
  std::vector<std::string> texts() const;
  // Any key is allowed if `keys` is empty.
  const std::vector<YamlValue>& entries(const std::vector<std::string>& keys = {}) const;
  const YamlValue* find(const std::string& name) const;

  [[noreturn]] void refuse(const std::string& problem, const std::string& remedy) const;

  // Calls `work`, and puts this value's line and key before any InputError.
  template <class Work>
  auto at_line(Work work) const {
    try {
      return work();
    } catch (const InputError& error) {
      refuse(error.problem, error.remedy);
    }
  }

  template <class Parse>
  auto as(Parse parse) const {
    const std::string& typed = text();
    return at_line([&] { return parse(typed); });
  }
};

// Follows anchors and << merges, and refuses a key given twice.
YamlValue read_yaml_tree(const Path& file);

}  // namespace reprise
