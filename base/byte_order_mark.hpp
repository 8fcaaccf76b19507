// FileContent drops the mark that opens a file. This is for the others: those of a stream from the
// network, and those that joined files bring to the start of a line.
#pragma once

#include <string_view>

namespace reprise {

constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace reprise
