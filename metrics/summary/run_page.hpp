#pragma once

#include "base/files.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {

// Writes report.html from the records in `folder` and their summary, and returns its path.
// Its size and the memory used do not grow with the run. Throws RunError.
Path write_run_page(const Path& folder, const Summary& summary);

}  // namespace reprise
