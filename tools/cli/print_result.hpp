#pragma once

#include <fmt/core.h>

#include <cstdio>

#include "base/progress.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {

// How a command that made one run ends. Returns the exit status.
inline int print_result(const Summary& summary, const Path& folder, bool json) {
  fmt::print("{}", json ? summary_json(summary) : summary_screen(summary));
  std::fflush(stdout);
  note("The result is in " + folder.string());
  return summary.exit_status();
}

}  // namespace reprise
