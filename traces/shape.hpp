// Shapes a stream of sessions: scales, then filters, then samples. No session is ever cut.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "traces/scale.hpp"
#include "traces/trace.hpp"

namespace reprise {

struct Shape {
  double scale = 1;
  // Of a session's largest prompt plus output.
  std::optional<Tokens> min_context;
  std::optional<Tokens> max_context;
  // Of all its requests, those of subagents included.
  std::optional<std::size_t> min_turns;
  std::optional<std::size_t> max_turns;
  std::optional<std::size_t> sample;
  std::uint64_t seed = 42;
};

class Shaper {
 public:
  // Kept sessions reach `keep` in their original order. Throws InputError.
  Shaper(const Shape& shape, std::function<void(Trace&&)> keep);

  void add(Trace&& trace);

  // Hands over the sample. Throws InputError if no session is left.
  void finish();

  // Sessions left out, by the flag that caused it.
  const std::map<std::string, std::size_t>& left_out() const { return left_out_; }

 private:
  // Null if no filter rejects the trace.
  const char* rejecting_flag(const Trace& trace) const;

  Shape shape_;
  std::function<void(Trace&&)> keep_;
  Scaler scaler_;
  std::size_t passed_ = 0;
  std::map<std::uint64_t, std::pair<std::size_t, Trace>> drawn_;  // By lot; the lowest stay.
  std::map<std::string, std::size_t> left_out_;
};

}  // namespace reprise
