// A tar or zip archive, compressed or not, as the folder or file that it holds.
#pragma once

#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/files.hpp"

namespace reprise {

// Any other path stands for itself, so a caller need not ask first. What is unpacked lies under
// $TMPDIR until this object or the process ends. Links, devices and macOS's ._ files are left out,
// and no name can lead out of the folder.
class Unpacked {
 public:
  // Throws InputError, or RunError if the temporary folder cannot be written.
  explicit Unpacked(const Path& named);
  Unpacked(const Unpacked&) = delete;
  Unpacked& operator=(const Unpacked&) = delete;
  ~Unpacked();

  bool is_archive() const { return !folder_.empty(); }

  // An archive's only file or top folder, if it has just one. Otherwise the folder of its members.
  const Path& path() const { return path_; }

  // `text` with each temporary path as the user knows it: "runs.tar.gz/run-1/run.json".
  std::string shown(std::string_view text) const;

  // Calls `work` with path(), and gives any InputError the paths that the user knows.
  template <class Work>
  auto read(Work work) const {
    try {
      return work(path_);
    } catch (const InputError& error) {
      throw InputError{shown(error.problem), shown(error.remedy)};
    }
  }

 private:
  void unpack(const Path& file);

  Path path_;
  Path folder_;       // Of the members.
  std::string name_;  // Of the archive that they came from.
};

}  // namespace reprise
