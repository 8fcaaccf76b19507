// An engine profile from the folders of real runs.
#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "replay/engine/engine_profile.hpp"

namespace reprise {

struct Calibration {
  EngineProfile profile;
  std::vector<std::string> notes;  // How well it fits, and what the runs could not show.
};

// Fits the costs, and the KV capacity if a run shows eviction. The rest stays as in `base`, which
// should describe the server's batching and speculation. Throws InputError.
Calibration calibrate(const std::vector<Path>& runs, const EngineProfile& base);

}  // namespace reprise
