// Short ways to write traces in tests.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "traces/read.hpp"
#include "traces/trace.hpp"

namespace reprise::trace_testing {

// Whole blocks, a short output and 2 s of API time.
inline Request call(double t, BlockIds ids, std::string model = "m") {
  const Tokens in = tokens_in(ids.size(), kDefaultBlockSize);
  return {.t = t,
          .model = std::move(model),
          .in = in,
          .out = {9},
          .ids = std::move(ids),
          .api_time = 2};
}

inline Request sized(Request request, std::int64_t in, std::int64_t out) {
  request.in = {in};
  request.out = {out};
  return request;
}

inline Request lasting(Request request, std::optional<double> api_time) {
  request.api_time = api_time;
  return request;
}

inline Subagent child(double t, std::string id, std::optional<double> duration_ms,
                      std::vector<Entry> entries) {
  return {
      .t = t, .agent_id = std::move(id), .duration_ms = duration_ms, .entries = std::move(entries)};
}

inline Trace session(std::vector<Entry> entries, std::string id = "s") {
  return {.id = std::move(id), .entries = std::move(entries)};
}

inline std::vector<Trace> read_all(const std::vector<Path>& inputs, ReadReport* report = nullptr) {
  std::vector<Trace> traces;
  const ReadReport made =
      read_traces(inputs, [&](Trace&& trace) { traces.push_back(std::move(trace)); });
  if (report != nullptr) *report = made;
  return traces;
}

template <class Work>
std::string input_error_of(const Work& work) {
  try {
    work();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace reprise::trace_testing
