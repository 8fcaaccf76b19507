// A file that grows by whole lines.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace reprise {

// It is locked while open, so that no second process writes to a run that is still going.
class LineFile {
 public:
  // Keeps the first `keep` bytes, and makes missing folders. Throws RunError.
  explicit LineFile(Path path, std::uintmax_t keep = 0);
  LineFile(const LineFile&) = delete;
  LineFile& operator=(const LineFile&) = delete;
  ~LineFile();

  // Returns what went wrong, or nothing. After a failure the file ends with a whole line.
  std::string append(std::string_view lines);

 private:
  std::string problem(int error) const;

  Path path_;
  int descriptor_ = -1;
  std::uintmax_t size_;
};

// Throws RunError if a LineFile, in any process, has the file open.
void refuse_if_being_written(const Path& path);

}  // namespace reprise
