// The folder that a run writes to, at the run's start and at its end.
#pragma once

#include "base/files.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {

// A new folder under artifacts/, named after the time.
Path default_result_folder();

// Makes the folder and moves the files of an earlier result to earlier/N inside it, with a note.
// Returns the folder. Throws RunError.
Path claim_result_folder(Path folder);

// For a rank other than 0: claims the folder and puts rank 0's run.json there, unless it is there
// already because the two share a disk. Returns whether it did. Throws RunError.
bool copy_run_file(const Path& folder, const std::string& content);

// A result holds no path, as it is passed around. So that a later run can replay the same corpus,
// the user's cache folder keeps where each was last read from. Neither throws.
void remember_corpus(const std::string& checksum, const std::vector<Path>& inputs);
std::vector<std::string> remembered_corpus(const std::string& checksum);

// Saves how the run ended, and derives the other files. If the disk is full, the summary is still
// returned, marked aborted.
Summary conclude_result(const Path& folder, const RunInfo& info);

}  // namespace reprise
