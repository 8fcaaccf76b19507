#include "replay/wire/sse.hpp"

#include <algorithm>

#include "base/byte_order_mark.hpp"

namespace reprise {

bool SseParser::feed(std::string_view bytes, Listener& listener) {
  // Each kind of line end is searched for again only once it has been passed.
  std::size_t lf = bytes.find('\n');
  std::size_t cr = bytes.find('\r');
  for (std::size_t at = 0; at < bytes.size();) {
    if (lf < at) lf = bytes[at] == '\n' ? at : bytes.find('\n', at);
    if (cr < at) cr = bytes.find('\r', at);
    const std::size_t end = std::min({lf, cr, bytes.size()});
    const std::string_view piece = bytes.substr(at, end - at);
    const bool rest_of_crlf = after_cr_ && lf == at;
    after_cr_ = end == cr;
    at = end + 1;
    if (rest_of_crlf) continue;
    if (data_.size() + line_.size() + piece.size() > kMaxEventBytes) return false;
    if (end == bytes.size()) {
      line_.append(piece);
    } else if (line_.empty()) {
      take_line(piece, listener);
    } else {
      take_line(line_.append(piece), listener);
      keep_data();
      line_.clear();
    }
  }
  keep_data();
  return true;
}

void SseParser::take_line(std::string_view line, Listener& listener) {
  if (first_line_) line = without_byte_order_mark(line);
  first_line_ = false;
  if (line.empty()) {
    if (has_data_) listener.on_event(name_, data_);
    name_.clear();
    data_ = {};
    has_data_ = false;
    return;
  }
  const std::string_view field = line.substr(0, line.starts_with("data:") ? 4 : line.find(':'));
  std::string_view value = line.substr(std::min(field.size() + 1, line.size()));
  if (value.starts_with(' ')) value.remove_prefix(1);
  if (field == "data") {
    if (has_data_) {
      keep_data();
      value = kept_data_.append("\n").append(value);
    }
    data_ = value;
    has_data_ = true;
  } else if (field == "event") {
    name_ = value;
  } else if (!field.empty() && field != "id" && field != "retry") {
    listener.on_stray_line(line);
  }
}

void SseParser::keep_data() {
  if (has_data_ && data_.data() != kept_data_.data()) data_ = kept_data_.assign(data_);
}

}  // namespace reprise
