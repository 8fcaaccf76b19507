#include "traces/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "base/byte_order_mark.hpp"
#include "base/file_content.hpp"
#include "base/text.hpp"

namespace reprise {

void Source::Free::operator()(char* memory) const { std::free(memory); }

Source::Source(const Path& path, std::size_t size_limit)
    : name_{path}, size_limit_{size_limit}, content_{std::make_unique<FileContent>(path)} {}

Source::~Source() = default;

std::string_view Source::head(std::size_t size) {
  while (unread().size() < size && read_more()) {
  }
  return unread().substr(0, size);
}

std::optional<Line> Source::next_line() {
  for (std::size_t searched = 0;;) {
    const std::size_t newline = unread().find('\n', searched);
    const bool open = newline == std::string_view::npos;
    searched = open ? unread().size() : newline;
    check_size(searched, line_ + 1);
    if (open && read_more()) continue;
    if (unread().empty()) return std::nullopt;

    const std::string_view text = trimmed(without_byte_order_mark(unread().substr(0, searched)));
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
    // Files that were joined may each have brought a byte-order mark.
    if (unread().size() < 4) read_more();
    begin_ = end_ - without_byte_order_mark(unread()).size();
    if (unread().empty()) break;
    const char next = unread().front();
    if (next == '{') return true;
    if (next == '\n') ++line_;
    if (std::string_view{" \t\r\n[],"}.find(next) != std::string_view::npos) continue;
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
  const auto added = static_cast<std::size_t>(content_->sgetn(buffer_.get() + end_, kHeadSize));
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
