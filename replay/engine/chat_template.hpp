// The simulated engine's chat template, which the server and virtual time both apply.
#pragma once

#include "base/units.hpp"

namespace reprise {

// Before each message, and once more before the answer: a separator and the role.
inline constexpr Tokens kMessageHeader{2};

}  // namespace reprise
