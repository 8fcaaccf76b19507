#include "traces/source.hpp"

#include <fmt/core.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <new>
#include <span>

#include "base/text.hpp"

namespace reprise {

// The file's content, unpacked if it is zstd.
class Source::Bytes {
 public:
  explicit Bytes(const Path& path) : name_{path}, file_{path, std::ios::binary} {
    packed_.resize(4);
    packed_.resize(read_raw(packed_));
    // The second is a skippable frame, with which pzstd begins.
    if (packed_ == "\x28\xb5\x2f\xfd" || packed_ == "\x50\x2a\x4d\x18") {
      zstd_.reset(ZSTD_createDCtx());
    }
  }

  // 0 at the end.
  std::size_t read(std::span<char> out) {
    if (zstd_) return unpack(out);
    const std::size_t ahead = packed_.copy(out.data(), out.size());
    packed_.clear();
    return ahead + read_raw(out.subspan(ahead));
  }

 private:
  std::size_t read_raw(std::span<char> out) {
    file_.read(out.data(), static_cast<std::streamsize>(out.size()));
    if (!file_ && !file_.eof()) {
      throw InputError{{name_}, std::strerror(errno), "Name a readable file."};
    }
    return static_cast<std::size_t>(file_.gcount());
  }

  std::size_t unpack(std::span<char> out) {
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    while (to.pos == 0) {
      if (unpacked_ == packed_.size()) {
        packed_.resize(ZSTD_DStreamInSize());
        packed_.resize(read_raw(packed_));
        unpacked_ = 0;
        if (packed_.empty() && !inside_frame_) break;
      }
      ZSTD_inBuffer from{packed_.data(), packed_.size(), unpacked_};
      const std::size_t status = ZSTD_decompressStream(zstd_.get(), &to, &from);
      if (ZSTD_isError(status) != 0) fail(ZSTD_getErrorName(status));
      if (packed_.empty() && to.pos == 0) fail("it is cut short");
      unpacked_ = from.pos;
      inside_frame_ = status != 0;
    }
    return to.pos;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError{{name_},
                     fmt::format("cannot unpack this zstd file: {}", cause),
                     "Copy it again, or unpack it with zstd -d --long=31."};
  }

  std::string name_;
  std::ifstream file_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> zstd_{nullptr, ZSTD_freeDCtx};
  std::string packed_;
  std::size_t unpacked_ = 0;
  bool inside_frame_ = false;
};

void Source::Free::operator()(char* memory) const { std::free(memory); }

Source::Source(const Path& path, std::size_t size_limit)
    : name_{path}, size_limit_{size_limit}, bytes_{std::make_unique<Bytes>(path)} {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (head().starts_with(kByteOrderMark)) begin_ += kByteOrderMark.size();
}

Source::~Source() = default;

std::string_view Source::head() {
  while (unread().size() < kHeadSize && read_more()) {
  }
  return unread().substr(0, kHeadSize);
}

std::optional<Line> Source::next_line() {
  for (std::size_t searched = 0;;) {
    const std::size_t newline = unread().find('\n', searched);
    const bool open = newline == std::string_view::npos;
    searched = open ? unread().size() : newline;
    check_size(searched, line_ + 1);
    if (open && read_more()) continue;
    if (unread().empty()) return std::nullopt;

    const std::string_view text = trimmed(unread().substr(0, searched));
    begin_ += open ? searched : searched + 1;
    ++line_;
    if (!text.empty()) return Line{text, line_, open};
    searched = 0;
  }
}

std::optional<Line> Source::next_object() {
  if (!find_object()) return std::nullopt;
  const std::size_t first_line = line_ + 1;
  std::size_t size = 0;
  bool quoted = false;
  for (std::size_t depth = 0; size == 0 || depth > 0;) {
    size += std::strcspn(unread().data() + size, quoted ? "\"\\\n" : "\"{}\n");
    check_size(size, first_line);
    // An escape takes two bytes, so both must be at hand.
    if (size + 1 >= unread().size() && read_more()) continue;
    if (size == unread().size() || (quoted && unread()[size] == '\n')) {
      throw InputError{{name_, first_line},
                       "the JSON object that starts here is cut short",
                       "Copy the file again, or remove the unfinished object."};
    }
    const char mark = unread()[size++];
    if (mark == '\\' && size < unread().size()) ++size;
    if (mark == '"') quoted = !quoted;
    if (mark == '{') ++depth;
    if (mark == '}') --depth;
    if (mark == '\n') ++line_;
  }
  const Line object{unread().substr(0, size), first_line};
  begin_ += size;
  return object;
}

bool Source::find_object() {
  for (; !unread().empty() || read_more(); ++begin_) {
    const char next = unread().front();
    if (next == '{') return true;
    if (next == '\n') ++line_;
    // Files that were joined may each have brought a byte-order mark.
    if (std::string_view{" \t\r\n[],\xef\xbb\xbf"}.find(next) != std::string_view::npos) continue;
    throw InputError{{name_, line_ + 1},
                     fmt::format("expected a JSON object, found {}", printable(unread(), 20)),
                     "Remove the text between the objects."};
  }
  return false;
}

std::string_view Source::document() {
  do {
    check_size(unread().size(), 0);
  } while (read_more());
  const std::string_view all = unread();
  begin_ = end_;
  return all;
}

// Reads in pieces that stay in the processor's cache. Pages past the longest line stay untouched.
bool Source::read_more() {
  if (begin_ > 0) {
    std::memmove(buffer_.get(), unread().data(), unread().size());
    end_ -= begin_;
    begin_ = 0;
  }
  if (const std::size_t needed = end_ + kHeadSize + kPadding; needed > capacity_) {
    capacity_ = 2 * needed;
    // realloc moves a large buffer's pages, where a vector would copy them.
    void* larger = std::realloc(buffer_.get(), capacity_);
    if (larger == nullptr) throw std::bad_alloc{};
    [[maybe_unused]] const char* moved = buffer_.release();
    buffer_.reset(static_cast<char*>(larger));
  }
  const std::size_t added = bytes_->read({buffer_.get() + end_, kHeadSize});
  end_ += added;
  std::fill_n(buffer_.get() + end_, kPadding, '\0');  // Also ends the search of strcspn.
  return added > 0;
}

void Source::check_size(std::size_t size, std::size_t line) const {
  if (size <= size_limit_) return;
  throw InputError{{name_, line},
                   fmt::format("longer than the limit of {} bytes",
                               with_commas(static_cast<double>(size_limit_))),
                   "Check that this is the file you meant, or write one record per line."};
}

}  // namespace reprise
