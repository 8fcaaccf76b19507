// Requests of a chosen size, as traces of one turn each.
#pragma once

#include <cstdint>
#include <vector>

#include "traces/trace.hpp"

namespace reprise {

struct FixedLength {
  Tokens in;
  Tokens out;
  double spread = 0;  // Each length is drawn evenly from its value times [1 - spread, 1 + spread].
  Tokens shared_prefix;  // Part of `in`: a system message common to all, in whole blocks.
};

// Throws InputError.
std::vector<Trace> fixed_length_traces(const FixedLength& shape, std::uint64_t seed);

}  // namespace reprise
