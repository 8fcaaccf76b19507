#include "base/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "base/files.hpp"
#include "base/text.hpp"

namespace reprise {

bool progress_on_terminal() {
  static const bool terminal = isatty(STDERR_FILENO) == 1 && environment("TERM") != "dumb";
  return terminal;
}

void show_progress(std::string_view line) {
  if (!progress_on_terminal()) return note(line);
  // A wrapped line could not be replaced.
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const std::size_t width = size.ws_col > 4 ? size.ws_col : 80;
  std::fputs(fmt::format("\r{}\x1b[K", printable(line, width - 4)).c_str(), stderr);
}

void note(std::string_view line) {
  end_progress();
  std::string text;
  for (const std::string& part : split(line, '\n')) text += printable(part, 2000) + '\n';
  std::fputs(text.c_str(), stderr);
}

void end_progress() {
  if (progress_on_terminal()) std::fputs("\r\x1b[K", stderr);
}

}  // namespace reprise
