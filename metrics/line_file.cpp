#include "metrics/line_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace reprise {

LineFile::LineFile(Path path, std::uintmax_t keep) : path_{std::move(path)}, size_{keep} {
  std::error_code ignored;
  if (path_.has_parent_path()) std::filesystem::create_directories(path_.parent_path(), ignored);
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    throw RunError{problem(errno), "Choose a folder that you can write to and that has room."};
  }
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    throw RunError{fmt::format("a run is still writing {}", path_.string()),
                   "Wait for it to end, or choose another folder."};
  }
  std::filesystem::resize_file(path_, keep, ignored);  // A device has no size.
}

LineFile::~LineFile() { close(descriptor_); }

std::string LineFile::append(std::string_view lines) {
  for (std::size_t done = 0; done < lines.size();) {
    const ssize_t written = write(descriptor_, lines.data() + done, lines.size() - done);
    if (written >= 0) {
      done += static_cast<std::size_t>(written);
    } else if (const int error = errno; error != EINTR) {
      size_ += lines.substr(0, done).rfind('\n') + 1;
      std::error_code ignored;
      std::filesystem::resize_file(path_, size_, ignored);
      return problem(error);
    }
  }
  size_ += lines.size();
  return {};
}

std::string LineFile::problem(int error) const {
  return fmt::format("cannot write {}: {}", path_.string(), std::generic_category().message(error));
}

}  // namespace reprise
