#include "metrics/records/line_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.hpp"

namespace reprise {

namespace {

bool held_by_another(int descriptor) {
  return flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

RunError still_written(const Path& path) {
  return {fmt::format("a run is still writing {}", path.string()),
          "Wait for it to end, or choose another folder."};
}

}  // namespace

void refuse_if_being_written(const Path& path) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  const bool held = held_by_another(descriptor);
  close(descriptor);
  if (held) throw still_written(path);
}

LineFile::LineFile(Path path, std::uintmax_t keep) : path_{std::move(path)}, size_{keep} {
  std::error_code ignored;
  if (path_.has_parent_path()) std::filesystem::create_directories(path_.parent_path(), ignored);
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0) {
    throw RunError{problem(errno), "Choose a folder that you can write to and that has room."};
  }
  if (held_by_another(descriptor_)) {
    close(descriptor_);
    throw still_written(path_);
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
