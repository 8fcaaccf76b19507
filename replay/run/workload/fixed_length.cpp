#include "replay/run/workload/fixed_length.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/random.hpp"

namespace reprise {
namespace {

// They repeat, under new cache-bust markers.
constexpr int kFixedLengthTraces = 4096;
constexpr Tokens kLongestFixedLength{100'000'000};

Tokens spread_length(Tokens mean, double spread, double draw) {
  const double length = static_cast<double>(mean.n) * (1 + spread * (2 * draw - 1));
  return {std::max<std::int64_t>(1, std::llround(length))};
}

}  // namespace

std::vector<Trace> fixed_length_traces(const FixedLength& shape, std::uint64_t seed) {
  if (std::min(shape.in, shape.out).n < 1 || std::max(shape.in, shape.out) > kLongestFixedLength) {
    throw InputError{"--isl and --osl must be between 1 and 100M",
                     "Example: --isl 8192 --osl 1024"};
  }
  const Tokens shortest = spread_length(shape.in, shape.spread, 0);
  if (shape.shared_prefix >= shortest) {
    throw InputError{fmt::format("--shared-prefix {} leaves nothing of a prompt of {} tokens",
                                 shape.shared_prefix.n, shortest.n),
                     "The prefix is part of --isl: make it shorter, or raise --isl."};
  }
  const Blocks shared = whole_blocks(shape.shared_prefix, kDefaultBlockSize);
  Random random{seed};
  BlockId unused = shared.n;
  std::vector<Trace> traces;
  for (int n = 0; n < kFixedLengthTraces; ++n) {
    Request request{.model = "model",
                    .in = spread_length(shape.in, shape.spread, random.uniform()),
                    .out = spread_length(shape.out, shape.spread, random.uniform())};
    const Blocks own = whole_blocks(request.in, kDefaultBlockSize) - shared;
    request.ids.append({0, shared.n});
    request.ids.append({unused, own.n});
    unused += own.n;
    traces.push_back({.id = fmt::format("request_{:04}", n),
                      .shared_scope = "fixed-length",
                      .system_tokens = tokens_in(shared, kDefaultBlockSize),
                      .entries = {request}});
  }
  return traces;
}

}  // namespace reprise
