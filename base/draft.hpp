// A file, or a folder of files, that is being written under a temporary name.
#pragma once

#include <atomic>

#include "base/files.hpp"

namespace reprise {

// Removes what is at `path` when it goes out of scope, or when a signal ends the program first.
// So only what has been renamed by then stays.
class DraftGuard {
 public:
  explicit DraftGuard(Path path);
  DraftGuard(const DraftGuard&) = delete;
  DraftGuard& operator=(const DraftGuard&) = delete;
  ~DraftGuard();

 private:
  Path path_;
  std::atomic<const char*>* slot_ = nullptr;
};

}  // namespace reprise
