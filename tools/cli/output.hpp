#pragma once

#include <cstdio>

#include "base/error.hpp"

namespace reprise {

// Throws RunError if anything that was printed so far could not be written.
inline void flush_output() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return;
  throw RunError{"cannot write to standard output",
                 "Check that it is open, and that its disk has room."};
}

}  // namespace reprise
