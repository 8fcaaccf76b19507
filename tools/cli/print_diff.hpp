// What the commands that give a verdict share.
#pragma once

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "metrics/diff/diff_page.hpp"
#include "metrics/page/plain.hpp"

namespace reprise {

inline double parse_threshold(const std::string& typed) {
  const double threshold = parse_fraction(typed);
  if (threshold >= 1)
    throw InputError{"a threshold of 100% lets every change pass",
                     "Write it as a percentage, such as 2%."};
  return threshold;
}

inline void print_diff(const Diff& diff, bool json, bool markdown = false) {
  fmt::print("{}", json ? diff_json_text(diff)
                        : (markdown ? page::to_markdown : page::to_terminal)(diff_page(diff)));
  std::fflush(stdout);
}

// A gate that tested nothing must not pass.
inline int gate_status(const Diff& diff) {
  if (!diff.tested())
    throw InputError{"a run that is not valid leaves the change untested",
                     "Run the side that is not valid again."};
  return diff.verdict == Verdict::worse ? 1 : 0;
}

}  // namespace reprise
