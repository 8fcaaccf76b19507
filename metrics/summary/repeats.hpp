// Repeated runs of one setting.
#pragma once

#include <string>
#include <vector>

#include "metrics/summary/summary.hpp"

namespace reprise {

// A sweep leaves one beside its run folders.
inline constexpr const char* kConfigurationFile = "configuration.json";

struct Repeats {
  struct Run {
    Path folder;
    Summary summary;
    bool counts() const { return summary.usable(); }  // In the means.
  };

  std::vector<Run> runs;
  Headline headline;  // Means over the runs, with Student's intervals across them.

  int exit_status() const;  // 1 if a run is left out.
};

// The folder of a repeat, counted from 0.
std::string repeat_name(std::size_t index);
// Throws InputError unless there are names for so many.
void check_repeats(std::size_t count);

// The runs up to three levels below a folder, or in an archive, in order of name. A folder that is
// a run, or holds none, stands for itself.
std::vector<Path> runs_below(const Path& named);
std::vector<Path> runs_below(const std::vector<Path>& named);

// Throws InputError if a folder holds no run, or if the runs are not repeats of each other.
Repeats summarize_runs(const std::vector<Path>& folders);

std::string repeats_screen(const Repeats& repeats);
std::string repeats_json(const Repeats& repeats);

}  // namespace reprise
