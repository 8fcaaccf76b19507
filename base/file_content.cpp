#include "base/file_content.hpp"

#include <cerrno>
#include <cstdint>

#include "base/byte_order_mark.hpp"

namespace reprise {
namespace {

// Null for UTF-8 and for what is not text. iconv takes the byte order from the mark.
const char* marked_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xff\xfe\0\0"sv) || start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32";
  return start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff") ? "UTF-16" : nullptr;
}

InputError not_convertible(const std::string& file) {
  return {{file}, "it begins as UTF-16 or UTF-32, but cannot be read as such", "Save it as UTF-8."};
}

const Path& only_file(const Unpacked& unpacked, const Path& named) {
  if (!unpacked.is_archive() || !is_directory(unpacked.path())) return unpacked.path();
  throw InputError{{named},
                   "this is an archive of a folder or a workbook, where one file is needed",
                   "Unpack it and name the file. Save a workbook as \"CSV UTF-8\"."};
}

}  // namespace

FileContent::FileContent(const Path& path)
    : name_{path},
      unpacked_{path},
      reader_{only_file(unpacked_, path), name_, ArchiveReader::Kind::one_file},
      ended_{reader_.next_member() == nullptr} {
  if (ended_) return;
  const std::string_view first = reader_.next_piece();
  ended_ = first.empty();
  if (const char* encoding = marked_encoding(first)) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(converter) == -1) throw not_convertible(name_);
    converter_.reset(converter);
  }
  offer(without_byte_order_mark(first));
}

FileContent::int_type FileContent::underflow() {
  while (gptr() == egptr() && !ended_) {
    const std::string_view piece = reader_.next_piece();
    ended_ = piece.empty();
    offer(piece);
  }
  return gptr() == egptr() ? traits_type::eof() : traits_type::to_int_type(*gptr());
}

void FileContent::offer(std::string_view piece) {
  if (converter_) piece = as_utf8(piece);
  char* begin = const_cast<char*>(piece.data());  // A streambuf does not write to what it reads.
  setg(begin, begin, begin + piece.size());
}

std::string_view FileContent::as_utf8(std::string_view piece) {
  if (ended_ && !unconverted_.empty()) throw not_convertible(name_);
  unconverted_ += piece;
  converted_.resize(2 * unconverted_.size());
  char* from = unconverted_.data();
  char* to = converted_.data();
  std::size_t left = unconverted_.size();
  std::size_t room = converted_.size();
  const bool stopped = iconv(converter_.get(), &from, &left, &to, &room) == std::string::npos;
  if (stopped && errno != EINVAL) throw not_convertible(name_);
  unconverted_.erase(0, unconverted_.size() - left);
  return {converted_.data(), converted_.size() - room};
}

}  // namespace reprise
