// A study's `simulate` key: one simulated engine, or one for each combination of its lists.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/yaml_tree.hpp"
#include "replay/engine/engine_profile.hpp"

namespace reprise {

inline constexpr std::size_t kMostCombinations = 5000;

// Keys of an engine profile, with their values as typed.
using EngineKeys = std::vector<std::pair<std::string, std::string>>;
// The engine beneath a combination's keys. An estimate depends on those that shape the pools.
using BaseEngine = std::function<EngineProfile(const EngineKeys& pools)>;

struct EngineChoice {
  EngineProfile engine;
  EngineKeys listed;  // Each listed key, with its value here.
};

// Leaves out, with a note, the combinations that no engine could run. Files are found from
// `folder`. Throws InputError naming the line.
std::vector<EngineChoice> engine_choices(const YamlValue& simulate, const BaseEngine& base,
                                         const Path& folder);

}  // namespace reprise
