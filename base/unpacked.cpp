#include "base/unpacked.hpp"

#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstring>
#include <fstream>
#include <utility>
#include <vector>

#include "base/archive_reader.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

constexpr int kMostMembers = 200'000;

RunError cannot_unpack_into(const Path& place, int code) {
  return {fmt::format("cannot unpack into {}: {}", printable(place.string()), std::strerror(code)),
          "Set TMPDIR to a folder that you can write to and that has room."};
}

void remove_folder(const Path& folder) {
  std::error_code ignored;
  if (!folder.empty()) std::filesystem::remove_all(folder, ignored);
}

// This process's private folder. Logs must not stay behind even if it is killed, so a shell waits
// for the end of a pipe that only this process holds, and then removes the folder.
class ScratchFolder {
 public:
  ScratchFolder() {
    const std::string named = environment("TMPDIR");
    path_ = std::filesystem::absolute(named.empty() ? "/tmp" : named) / "reprise-XXXXXX";
    if (mkdtemp(path_.data()) == nullptr) throw cannot_unpack_into(path_, errno);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[0], STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);  // Out of the reach of Ctrl-C.
    std::array<std::string, 3> words{"/bin/sh", "-c", R"(read -r line; exec rm -rf -- "$0")"};
    const std::array<char*, 5> argv{words[0].data(), words[1].data(), words[2].data(),
                                    path_.data()};
    if (posix_spawn(&shell_, argv[0], &files, &attributes, argv.data(), environ) != 0) shell_ = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(ends[0]);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    remove_folder(path_);
    if (shell_ != 0 && kill(shell_, SIGKILL) == 0) waitpid(shell_, nullptr, 0);
  }

  Path new_folder() { return Path{path_} / std::to_string(++folders_); }

 private:
  std::string path_;
  pid_t shell_ = 0;
  std::atomic<int> folders_ = 0;
};

// libarchive converts names to the locale's encoding, and in the "C" locale loses all but ASCII.
class Utf8Names {
 public:
  Utf8Names() : utf8_{newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)}, before_{uselocale(utf8_)} {}
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() {
    uselocale(before_);
    if (utf8_ != nullptr) freelocale(utf8_);
  }

 private:
  locale_t utf8_;
  locale_t before_;
};

// Empty if the member is left out.
Path place_of(archive_entry* member, int number) {
  if (archive_entry_filetype(member) != AE_IFREG || archive_entry_hardlink(member) != nullptr) {
    return {};
  }
  const char* name = archive_entry_pathname(member);
  if (name == nullptr) return fmt::format("member-{}", number);
  Path place;
  for (const std::string& part : split(name, '/')) {
    if (part == "__MACOSX" || part == ".DS_Store" || part.starts_with("._")) return {};
    if (!part.empty() && part != "." && part != "..") place /= part;
  }
  return place;
}

void write_members(const Path& file, const std::string& name, const Path& folder) {
  const Utf8Names names;
  ArchiveReader reader{file, name, ArchiveReader::Kind::tar_or_zip};
  for (int number = 1; archive_entry* member = reader.next_member(); ++number) {
    if (number > kMostMembers) {
      throw InputError{{name}, "holds over 200,000 files, the limit", "Unpack it yourself first."};
    }
    const Path place = place_of(member, number);
    std::ofstream out;
    if (!place.empty()) {
      std::error_code ignored;
      std::filesystem::create_directories((folder / place).parent_path(), ignored);
      out.open(folder / place, std::ios::binary);
    }
    // What is left out is read too, so that it counts against the limit.
    for (auto piece = reader.next_piece(); !piece.empty(); piece = reader.next_piece()) {
      if (out.is_open()) out << piece;
    }
    if (out.is_open()) out.close();
    if (!out) throw cannot_unpack_into(folder / place, errno);
  }
}

}  // namespace

Unpacked::Unpacked(const Path& named) : path_{named} {
  // The second round is for a zip file around a tar file, as CI services hand them out.
  for (int round = 0; round < 2 && ArchiveReader::is_archive(path_); ++round) unpack(path_);
}

Unpacked::~Unpacked() { remove_folder(folder_.parent_path()); }

void Unpacked::unpack(const Path& file) {
  namespace fs = std::filesystem;
  static ScratchFolder scratch;
  name_ = shown(file.string());
  const Path outer = folder_.parent_path();
  // Under the archive's own name, which commands may take as a run's.
  folder_ = scratch.new_folder() / file.filename();
  try {
    write_members(file, name_, folder_);
    if (!fs::exists(folder_)) throw InputError{{name_}, "holds no file", "Pack the files again."};
  } catch (const Error&) {
    remove_folder(folder_.parent_path());
    remove_folder(outer);
    throw;
  }
  remove_folder(outer);
  const std::vector<Path> top{fs::directory_iterator{folder_}, {}};
  path_ = top.size() == 1 ? top.front() : folder_;
}

std::string Unpacked::shown(std::string_view text) const {
  return is_archive() ? replaced(text, folder_.native(), name_) : std::string{text};
}

}  // namespace reprise
