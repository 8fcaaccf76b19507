// libarchive's reader, for FileContent and Unpacked. It tells formats by content.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "base/files.hpp"

struct archive;
struct archive_entry;

namespace reprise {

// Every call throws InputError, which names the file and the member.
class ArchiveReader {
 public:
  // Either may be compressed with gzip, bzip2, xz, lz4 or zstd.
  enum class Kind : std::uint8_t { one_file, tar_or_zip };

  static bool is_archive(const Path& path);

  // `name` stands for the file in errors.
  ArchiveReader(const Path& path, std::string name, Kind kind);

  // Null at the end. A plain or compressed file has one member, or none if it is empty.
  archive_entry* next_member();

  // Of the member's content. Empty at its end; lasts until the next call.
  std::string_view next_piece();

 private:
  [[noreturn]] void fail() const;
  [[noreturn]] void refuse(std::string_view cause) const;
  void count(std::int64_t bytes);
  void verify_gzip();

  std::string name_;
  std::string member_;
  Kind kind_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::string piece_;
  std::int64_t unpacked_ = 0;
};

}  // namespace reprise
