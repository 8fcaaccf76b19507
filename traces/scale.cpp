#include "traces/scale.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/error.hpp"

namespace reprise {

bool Scaler::InDictionaryOrder::operator()(const BlockIds& a, const BlockIds& b) const {
  const Blocks at = common_prefix(a, b);
  if (at == a.size() || at == b.size()) return a.size() < b.size();
  const auto next = [at](const BlockIds& ids) {
    return ids.slice(at, at + Blocks{1}).runs()[0].first;
  };
  return next(a) < next(b);
}

Tokens Scaler::scaled(Tokens length) const {
  const double product = static_cast<double>(length.n) * factor_;
  if (product > static_cast<double>(kMaxTokens.n)) {
    throw InputError{"a scaled length is over the limit of 100M tokens", "Lower --scale."};
  }
  return {std::max<std::int64_t>(std::llround(product), length.n > 0 ? 1 : 0)};
}

Blocks Scaler::scaled(Blocks length) const {
  // The nudge keeps 100 * 0.29 from falling just short of 29.
  return {static_cast<std::int64_t>(static_cast<double>(length.n) * factor_ + 1e-9)};
}

// Of all earlier prompts, one that shares most with `ids` is next to it in dictionary order.
const BlockIds& Scaler::scaled(const BlockIds& ids, Scope& scope) const {
  const auto [entry, first] = scope.scaled.try_emplace(ids);
  if (!first) return entry->second;
  BlockIds& result = entry->second;
  const auto share_with = [&](const auto& other) {
    const Blocks shared = scaled(common_prefix(ids, other.first));
    if (shared > result.size()) result = other.second.slice({}, shared);
  };
  if (entry != scope.scaled.begin()) share_with(*std::prev(entry));
  if (std::next(entry) != scope.scaled.end()) share_with(*std::next(entry));
  const Blocks added = scaled(ids.size()) - result.size();
  result.append({scope.next_id, added.n});
  scope.next_id += added.n;
  return result;
}

template <class Agent>
void Scaler::scale_agent(Agent& agent, Tokens block_size, Scope& scope) const {
  // Rounded as the ids are, so that the system message stays within what chains share.
  const Tokens declared = agent.tool_tokens + agent.system_tokens;
  const Tokens system = std::min(
      scaled(declared), tokens_in(scaled(covering_blocks(declared, block_size)), block_size));
  agent.tool_tokens = std::min(scaled(agent.tool_tokens), system);
  agent.system_tokens = system - agent.tool_tokens;
  for (Entry& entry : agent.entries) {
    if (auto* request = std::get_if<Request>(&entry)) {
      request->in = scaled(request->in);
      request->out = scaled(request->out);
      request->ids =
          scaled(request->ids, scope).slice({}, covering_blocks(request->in, block_size));
    } else {
      scale_agent(std::get<Subagent>(entry), block_size, scope);
    }
  }
}

void Scaler::scale(Trace& trace) {
  Scope own;
  scale_agent(trace, trace.block_size,
              trace.shared_scope.empty() ? own : scopes_[trace.shared_scope]);
}

}  // namespace reprise
