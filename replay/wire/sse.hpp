// Server-sent events, as the WHATWG HTML standard defines them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace reprise {

inline constexpr std::size_t kMaxEventBytes = std::size_t{8} << 20;

class SseParser {
 public:
  struct Listener {
    virtual void on_event(std::string_view name, std::string_view data) = 0;
    // A line that is neither a field of the standard nor a comment.
    virtual void on_stray_line(std::string_view line) = 0;

   protected:
    ~Listener() = default;
  };

  // False once an event, with the line being read, is longer than kMaxEventBytes.
  [[nodiscard]] bool feed(std::string_view bytes, Listener& listener);

  // What has come of an event that no blank line has ended.
  std::string_view unfinished() const { return line_.empty() ? data_ : line_; }

 private:
  void take_line(std::string_view line, Listener& listener);
  void keep_data();

  std::string line_;  // The start of a line whose end has not come.
  std::string name_;
  std::string kept_data_;
  std::string_view data_;  // In the caller's bytes where possible, else in kept_data_.
  bool has_data_ = false;
  bool after_cr_ = false;
  bool first_line_ = true;
};

}  // namespace reprise
