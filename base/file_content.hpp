// What a user's file holds, as a stream. read_file gives the same at once.
#pragma once

#include <iconv.h>

#include <memory>
#include <streambuf>
#include <string>
#include <string_view>

#include "base/archive_reader.hpp"
#include "base/unpacked.hpp"

namespace reprise {

// Compression is undone, and an archive of one file is that file. A byte-order mark is dropped, and
// text that it shows to be UTF-16 or UTF-32 becomes UTF-8. Reading throws InputError, which an
// istream passes on only after exceptions(std::ios::badbit).
class FileContent final : public std::streambuf {
 public:
  explicit FileContent(const Path& path);

 private:
  int_type underflow() override;
  void offer(std::string_view piece);
  std::string_view as_utf8(std::string_view piece);

  std::string name_;
  Unpacked unpacked_;
  ArchiveReader reader_;
  bool ended_ = false;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  std::string unconverted_;  // The start of a character that the last piece cut.
  std::string converted_;
};

}  // namespace reprise
