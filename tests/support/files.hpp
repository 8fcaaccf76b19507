// Files for tests, which run in the repository's top folder.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace reprise {

// Real traces, logs and captures, which are not part of the repository.
inline const Path kSharedData{"../shared/data"};

#define SKIP_WITHOUT_SHARED_DATA() \
  if (!std::filesystem::exists(kSharedData)) GTEST_SKIP() << kSharedData << " is absent"

class TempFolder {
 public:
  TempFolder() {
    std::string name = std::filesystem::temp_directory_path() / "reprise-test-XXXXXX";
    path_ = mkdtemp(name.data());
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const Path& path() const { return path_; }

  Path write(const Path& name, std::string_view content) const {
    write_file(path_ / name, content);
    return path_ / name;
  }

 private:
  Path path_;
};

}  // namespace reprise
