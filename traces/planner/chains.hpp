// Splits the interleaved requests of one agent into the conversations that they belong to.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "traces/trace.hpp"

namespace reprise {

// A request on the trace's clock.
struct Placed {
  const Request* request = nullptr;
  std::size_t index = 0;  // Among the entries that hold it.
  double t = 0;

  const BlockIds& ids() const { return request->ids; }
  double api_time() const { return std::max(0.0, request->api_time.value_or(0)); }
  double end() const { return t + api_time(); }
  // Milliseconds round differently from seconds, and waits are decided on these.
  double start_ms() const { return t * 1000; }
  double end_ms() const { return start_ms() + api_time() * 1000; }
};

inline bool starts_before(const Placed& a, const Placed& b) {
  return a.t != b.t ? a.t < b.t : a.index < b.index;
}

struct Chain {
  std::vector<Placed> requests;     // In time order; never empty.
  std::optional<std::size_t> fork;  // Index of the request with which it shares most.

  double end() const;
};

struct Chains {
  // A first request that shares nothing with the rest, such as a call for a title. It is replayed
  // with the main chain but does not found it.
  std::optional<Placed> preamble;
  Chain main;
  std::vector<Chain> sides;  // In the order they start.
};

// `requests` must not be empty.
Chains split_into_chains(std::vector<Placed> requests);

// One for each side chain: "aux:000" for a one-off call, "wg:000_001" for a member of a parallel
// group, else "fa:002".
std::vector<std::string> side_chain_labels(const Chains& chains);

}  // namespace reprise
