#include "base/files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "base/draft.hpp"
#include "base/error.hpp"
#include "base/file_content.hpp"

namespace reprise {

std::string read_file(const Path& path, std::size_t limit) {
  FileContent in{path};
  std::string content;
  std::array<char, 1 << 16> piece{};
  while (const std::streamsize size = in.sgetn(piece.data(), piece.size())) {
    content.append(piece.data(), static_cast<std::size_t>(size));
    if (content.size() > limit) {
      throw InputError{{path},
                       fmt::format("larger than the limit of {} bytes", limit),
                       "Check that this is the file you meant."};
    }
  }
  return content;
}

void write_file(const Path& path, std::string_view content) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  // A device or a pipe, such as /dev/stdout, must be written and not replaced.
  const bool in_place = fs::is_other(path, error) || fs::is_symlink(path, error);
  const Path draft = in_place ? path : Path{fmt::format("{}.{}.tmp", path.string(), getpid())};
  const DraftGuard guard{in_place ? Path{} : draft};
  std::ofstream out{draft, std::ios::binary};
  out << content;
  out.close();
  error = out ? std::error_code{} : std::error_code{errno, std::generic_category()};
  if (!error && !in_place) fs::rename(draft, path, error);
  if (!error) return;
  throw RunError{fmt::format("cannot write {}: {}", path.string(), error.message()),
                 "Choose a folder that you can write to and that has room."};
}

Path user_cache_folder() {
  const std::string xdg = environment("XDG_CACHE_HOME");
  return xdg.empty() ? Path{environment("HOME")} / ".cache" : Path{xdg};
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace reprise
