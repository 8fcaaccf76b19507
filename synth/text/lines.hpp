// The documents from which a pool is cut, a line at a time.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "synth/text/grammar.hpp"

namespace reprise {

// What could be added to the end of a line: `lead`, a stamp, a text of the rule `pad`, `close`.
struct Seam {
  std::string lead;
  std::string pad;
  std::string close;
};

using TakeLine = std::function<void(const Seam&, const std::string&)>;

// Gives `take` at least `count` lines, each with a seam that suits the place before it.
void make_lines(Grammar& grammar, std::size_t count, const TakeLine& take);

}  // namespace reprise
