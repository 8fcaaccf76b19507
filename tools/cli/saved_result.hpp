// Results other than a single run, rebuilt from what they saved.
#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace reprise {

struct RebuiltResult {
  std::string screen;
  std::string json;
};

// Writes the page again if `folder` holds a sweep, a comparison or a cache study and is no run.
// Throws InputError or RunError.
std::optional<RebuiltResult> rebuild_result(const Path& folder);

}  // namespace reprise
