// The endless series of documents from which a pool is cut, a line at a time.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "synth/text/grammar.hpp"

namespace reprise {

// A line that could be put between two others: `lead`, a stamp, a text of the rule `pad`, `close`.
struct Seam {
  std::string lead;
  std::string pad;
  std::string close;
};

// Gives `take` at least `count` lines, each with a seam that suits the place before it.
void make_lines(Grammar& grammar, std::size_t count,
                const std::function<void(const Seam&, const std::string&)>& take);

}  // namespace reprise
