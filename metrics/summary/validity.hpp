// Whether a run may be used. Results that other tools made are held to the same rules.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprise {

// Why a run is not valid.
struct InvalidReason {
  std::string code;  // Such as "run_cancelled".
  std::string words;
};

// The reasons that a run's counts alone give: no success, too many failures or overflows.
std::vector<InvalidReason> reasons_from_counts(std::int64_t successes, std::int64_t errors,
                                               std::int64_t overflows);

}  // namespace reprise
