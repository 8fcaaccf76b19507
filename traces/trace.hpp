// One recorded session, as every reader gives it. It holds counts and ids, and no text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/units.hpp"
#include "traces/block_ids.hpp"

namespace reprise {

// Times are seconds, kept as recorded: the rules that split a trace compare these very doubles.
struct Request {
  double t = 0;
  std::string model;
  Tokens in;
  Tokens out;
  BlockIds ids;
  std::optional<double> api_time;
  std::optional<double> think_time;
  std::optional<double> ttft;
  bool streamed = false;
  bool operator==(const Request&) const = default;
};

struct Subagent;
using Entry = std::variant<Request, Subagent>;

struct Subagent {
  double t = 0;
  std::string agent_id;
  std::optional<double> duration_ms;
  Tokens tool_tokens;
  Tokens system_tokens;
  std::vector<Entry> entries;
  bool operator==(const Subagent&) const = default;
};

struct Trace {
  std::string id;
  Tokens block_size = kDefaultBlockSize;
  // Empty: block ids and times are the trace's own. Otherwise traces of equal scope share one
  // space of ids and one clock, as the rows of a Mooncake file do.
  std::string shared_scope;
  Tokens tool_tokens;
  Tokens system_tokens;
  std::vector<Entry> entries;
  bool operator==(const Trace&) const = default;
};

}  // namespace reprise
