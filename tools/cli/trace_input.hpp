// The operands and flags of the commands that read traces without replaying them.
#pragma once

#include <functional>
#include <vector>

#include "tools/cli/flags.hpp"
#include "traces/read.hpp"

namespace reprise {

struct TraceInput {
  void define(Flags& flags) {
    flags.option("input", paths, "PATH", "Traces, logs or corpora: files or folders").required();
  }

  // Tells the user what was skipped or repaired.
  ReadReport read(const std::function<void(Trace&&)>& add) const {
    ReadReport report = read_traces(paths, add);
    report.note_lines();
    return report;
  }

  std::vector<Path> paths;
};

}  // namespace reprise
