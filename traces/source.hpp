// The JSON text of a FileContent, by lines, by objects or whole.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/files.hpp"

namespace reprise {

class FileContent;

struct Line {
  std::string_view text;  // Never blank, and without white space at either end.
  std::size_t number = 0;
  bool unterminated = false;  // The file ends without a newline, so the line may have been cut.
};

// Each view that it gives lasts until the next call and is followed by kPadding readable bytes:
// simdjson parses it in place with a capacity of size() + kPadding. Every call throws InputError.
class Source {
 public:
  static constexpr std::size_t kPadding = 64;
  static constexpr std::size_t kHeadSize = std::size_t{256} << 10;
  static constexpr std::size_t kSizeLimit = std::size_t{1} << 30;  // Of one line or document.

  explicit Source(const Path& path, std::size_t size_limit = kSizeLimit);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source();

  // Up to `size` of the bytes that come next. They stay unread.
  std::string_view head(std::size_t size = kHeadSize);

  // Empty at the end of the file.
  std::optional<Line> next_line();

  // The next JSON object, however it is laid out: alone, one per line, indented or in an array.
  // Only its braces are checked. `number` is its first line. Empty at the end of the file.
  std::optional<Line> next_object();

  // All that is still unread.
  std::string_view document();

  // The file and the line given last.
  Where where() const { return {name_, line_}; }

 private:
  struct Free {
    void operator()(char* memory) const;
  };

  std::string_view unread() const { return {buffer_.get() + begin_, end_ - begin_}; }
  bool find_object();
  bool read_more();
  void check_size(std::size_t size, std::size_t line) const;

  std::string name_;
  std::size_t size_limit_;
  std::unique_ptr<FileContent> content_;
  std::unique_ptr<char, Free> buffer_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t line_ = 0;
};

}  // namespace reprise
