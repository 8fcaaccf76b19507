#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>

namespace reprise {

// Gives "a", then "a~2", "a~3" and so on.
class DistinctNames {
 public:
  std::string take(const std::string& wanted) {
    std::string name = wanted;
    while (!uses_.emplace(name, 1).second) name = wanted + "~" + std::to_string(++uses_[wanted]);
    return name;
  }

 private:
  std::unordered_map<std::string, std::size_t> uses_;
};

}  // namespace reprise
