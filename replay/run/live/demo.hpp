#pragma once

#include "metrics/summary/summary.hpp"

namespace reprise {

// Generated sessions against the simulated engine, over loopback sockets, in about 15 seconds.
Summary run_demo(const Path& folder);

}  // namespace reprise
