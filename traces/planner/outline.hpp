// For describing a trace. A turn may wait for as many others as ran at once, so the waits of a wide
// trace are far larger than the trace.
#pragma once

#include "traces/plan.hpp"

namespace reprise {

// As make_plan, but every Turn::waits_for is empty.
Plan make_plan_without_waits(const Trace& trace);

}  // namespace reprise
