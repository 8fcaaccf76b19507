#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/json.hpp"
#include "traces/weka/weka.hpp"

namespace reprise {
namespace {

std::string weka_models(const std::vector<Entry>& entries) {
  std::vector<std::string_view> names;
  std::string list;
  for_each_request(entries, [&](const Request& request) {
    if (std::find(names.begin(), names.end(), request.model) != names.end()) return;
    list += (names.empty() ? "" : ",") + json_string(request.model);
    names.emplace_back(request.model);
  });
  return "[" + list + "]";
}

void write_weka_request(const Request& request, std::string& out) {
  out += fmt::format(R"({{"t":{},"type":"{}","model":{},"in":{},"out":{},"hash_ids":[)", request.t,
                     request.streamed ? "s" : "n", json_string(request.model), request.in.n,
                     request.out.n);
  for (const BlockIds::Run run : request.ids.runs()) {
    for (BlockId id = run.first; id < run.first + run.count; ++id) {
      const fmt::format_int digits{id};
      out.append(digits.data(), digits.size()) += ',';
    }
  }
  if (!request.ids.empty()) out.pop_back();
  out += ']';
  if (request.api_time) out += fmt::format(R"(,"api_time":{})", *request.api_time);
  if (request.think_time) out += fmt::format(R"(,"think_time":{})", *request.think_time);
  if (request.ttft && request.streamed) out += fmt::format(R"(,"ttft":{})", *request.ttft);
  out += '}';
}

// The fields that a trace and a subagent share, and the closing brace.
template <class Agent>
void write_weka_agent(const Agent& agent, std::string& out) {
  out += fmt::format(R"("models":{},"tool_tokens":{},"system_tokens":{},"requests":[)",
                     weka_models(agent.entries), agent.tool_tokens.n, agent.system_tokens.n);
  for (const Entry& entry : agent.entries) {
    if (&entry != agent.entries.data()) out += ',';
    if (const auto* request = std::get_if<Request>(&entry)) {
      write_weka_request(*request, out);
      continue;
    }
    // The format has whole milliseconds. Rounded up, the subagent could miss its join turn.
    const auto& subagent = std::get<Subagent>(entry);
    const std::optional<double> ms = subagent.duration_ms;
    out +=
        fmt::format(R"({{"t":{},"type":"subagent","agent_id":{},"subagent_type":"general-purpose",)"
                    R"("status":"{}","duration_ms":{},)",
                    subagent.t, json_string(subagent.agent_id), ms ? "completed" : "async_launched",
                    ms ? fmt::format("{:.0f}", std::floor(*ms + 1e-4)) : "null");
    write_weka_agent(subagent, out);
  }
  out += "]}";
}

}  // namespace

std::string weka_json(const Trace& trace) {
  std::string out = fmt::format(R"({{"id":{},"block_size":{},"hash_id_scope":"local",)",
                                json_string(trace.id), trace.block_size.n);
  write_weka_agent(trace, out);
  return out;
}

}  // namespace reprise
