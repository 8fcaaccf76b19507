#pragma once

#include "replay/run/live/target.hpp"

namespace reprise {

// Empties the prefix cache behind each URL, and checks that a probe then misses it. Waits up to
// a minute for a server that still holds requests. Throws RunError.
void reset_caches(const TargetSettings& target);

}  // namespace reprise
