#include "base/inputs.hpp"

#include <map>

#include "base/unpacked.hpp"

namespace reprise {
namespace {

std::map<Path, Unpacked>& unpacked_inputs() {
  static std::map<Path, Unpacked> inputs;
  return inputs;
}

}  // namespace

Path unpacked_input(const Path& named) {
  return unpacked_inputs().try_emplace(named, named).first->second.path();
}

std::string as_named(std::string text) {
  for (const auto& [named, input] : unpacked_inputs()) text = input.shown(text);
  return text;
}

}  // namespace reprise
