// From threads to traces: the steps that all agent logs share.
#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "traces/format.hpp"
#include "traces/logs/thread.hpp"

namespace reprise::logs {

struct Agent {
  std::vector<std::size_t> calls;  // In the order they ran; never empty.
  std::size_t parent = 0;          // Like `spawn_call` and `join`, unused in the root.
  std::size_t spawn_call = 0;
  Join join = Join::never;
  Key kind = kNoKey;
};

// A call comes after the one it extends, and an agent after its parent. The root is first.
struct Session {
  std::string file;
  std::vector<Call> calls;
  std::vector<Agent> agents;
};

// Drops copied calls, joins resumes to their originals and hangs subagents on their parents.
// Neither the sessions nor their order depend on the order of `threads`.
std::vector<Session> link_threads(std::vector<Thread> threads, ReadReport& report);

struct Prefixes {
  std::vector<BlockIds> ids;               // By call.
  std::vector<Blocks> reused;              // By call: leading ids that an earlier call had.
  std::unordered_map<Key, Blocks> hidden;  // By kind of agent: system prompt and tool schemas.
};

// Block ids that follow the structure of the conversation.
Prefixes share_prefixes(const Session& session);

Trace to_trace(Session session, const Prefixes& prefixes, ReadReport& report);

// All of the above.
void add_sessions(std::vector<Thread> threads, std::string_view format, ReadContext& context);

}  // namespace reprise::logs
