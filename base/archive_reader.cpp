#include "base/archive_reader.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

constexpr std::size_t kPieceSize = std::size_t{64} << 10;
// Logs that repeat a conversation in every line shrink some hundred times.
constexpr std::int64_t kMostExpansion = 1000;
constexpr std::int64_t kAlwaysUnpacked = std::int64_t{256} << 20;

// Only the filters that are built in: libarchive's others start programs.
int open_archive(archive* reader, std::FILE* file, ArchiveReader::Kind kind) {
  archive_read_support_filter_gzip(reader);
  archive_read_support_filter_bzip2(reader);
  archive_read_support_filter_xz(reader);
  archive_read_support_filter_lz4(reader);
  archive_read_support_filter_zstd(reader);
  if (kind == ArchiveReader::Kind::one_file) {
    archive_read_support_format_raw(reader);
    archive_read_support_format_empty(reader);
  } else {
    archive_read_support_format_tar(reader);
    archive_read_support_format_zip(reader);
  }
  return archive_read_open_fd(reader, fileno(file), kPieceSize);
}

}  // namespace

bool ArchiveReader::is_archive(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;  // A pipe is read only once.
  const decltype(file_) file{std::fopen(path.c_str(), "re"), std::fclose};
  const decltype(archive_) reader{archive_read_new(), archive_read_free};
  archive_entry* first = nullptr;
  // A file that begins with zeros passes for a tar file without members.
  return file && open_archive(reader.get(), file.get(), Kind::tar_or_zip) == ARCHIVE_OK &&
         archive_read_next_header(reader.get(), &first) != ARCHIVE_EOF;
}

ArchiveReader::ArchiveReader(const Path& path, std::string name, Kind kind)
    : name_{std::move(name)},
      kind_{kind},
      file_{nullptr, std::fclose},
      archive_{archive_read_new(), archive_read_free} {
  file_.reset(std::fopen(path.c_str(), "re"));
  if (!file_) throw InputError{{name_}, std::strerror(errno), "Name a readable file."};
  if (open_archive(archive_.get(), file_.get(), kind) != ARCHIVE_OK) fail();
}

archive_entry* ArchiveReader::next_member() {
  archive* reader = archive_.get();
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(reader, &entry);
  member_.clear();
  if (status == ARCHIVE_EOF) {
    // libarchive accepts a tar file that is cut between two members.
    const bool tar = (archive_format(reader) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
    if (tar && archive_filter_bytes(reader, 0) == archive_read_header_position(reader)) {
      refuse("its end marker is missing");
    }
    verify_gzip();
    return nullptr;
  }
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) fail();
  const char* member = archive_entry_pathname(entry);
  if (kind_ == Kind::tar_or_zip && member != nullptr) member_ = "/" + printable(member);
  return entry;
}

std::string_view ArchiveReader::next_piece() {
  const void* bytes = nullptr;
  std::size_t size = 0;
  if (kind_ == Kind::one_file) {
    la_int64_t offset = 0;
    if (archive_read_data_block(archive_.get(), &bytes, &size, &offset) < ARCHIVE_OK) fail();
  } else {
    // This call copies, but fills in the holes of a sparse member.
    piece_.resize(kPieceSize);
    const la_ssize_t filled = archive_read_data(archive_.get(), piece_.data(), piece_.size());
    if (filled < 0) fail();
    bytes = piece_.data();
    size = static_cast<std::size_t>(filled);
  }
  count(static_cast<std::int64_t>(size));
  if (size == 0 && kind_ == Kind::one_file) verify_gzip();
  return {static_cast<const char*>(bytes), size};
}

// libarchive ignores gzip's CRC, so zlib reads the file again once its end was reached.
void ArchiveReader::verify_gzip() {
  const int file = fileno(file_.get());
  if (lseek(file, 0, SEEK_SET) != 0) return;  // A pipe is read only once.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> gzip{gzdopen(dup(file), "rb"), gzclose};
  if (!gzip) refuse(std::strerror(errno));
  if (gzdirect(gzip.get()) != 0) return;
  piece_.resize(kPieceSize);
  unpacked_ = 0;
  for (int size = 0; (size = gzread(gzip.get(), piece_.data(), kPieceSize)) > 0;) count(size);
  int code = Z_OK;
  gzerror(gzip.get(), &code);
  if (code != Z_OK) refuse("its gzip checksum is wrong or missing");
}

void ArchiveReader::count(std::int64_t bytes) {
  unpacked_ += bytes;
  const std::int64_t packed = archive_filter_bytes(archive_.get(), -1);
  if (unpacked_ <= kAlwaysUnpacked || unpacked_ <= kMostExpansion * packed) return;
  throw InputError{{name_ + member_},
                   "unpacks to over 256 MiB and over 1,000 times its size, which is the limit",
                   "If it is the file you meant, unpack it yourself first."};
}

void ArchiveReader::fail() const {
  const int code = archive_errno(archive_.get());
  if (code == EISDIR || code == EIO) {
    throw InputError{{name_}, std::strerror(code), "Name a readable file."};
  }
  const char* cause = archive_error_string(archive_.get());
  refuse(cause == nullptr ? "it ends early" : trimmed(cause));
}

void ArchiveReader::refuse(std::string_view cause) const {
  throw InputError{
      {name_ + member_},
      fmt::format("cannot be unpacked; it may be damaged or cut short ({})", printable(cause)),
      "Copy it again, or unpack it yourself first."};
}

}  // namespace reprise
