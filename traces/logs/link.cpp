// Threads are placed one by one, and each attaches only to what is placed: no link forms a cycle.
#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/random.hpp"
#include "traces/logs/session.hpp"

namespace reprise::logs {
namespace {

constexpr std::size_t kMaxAgentDepth = 8;

// Logs miss times and step backwards, but an agent makes one call at a time.
void put_calls_in_sequence(Thread& thread) {
  const auto timed = std::find_if(thread.calls.begin(), thread.calls.end(),
                                  [](const Call& call) { return call.start != Duration{}; });
  Duration clock = timed == thread.calls.end() ? thread.born : timed->start;
  // The log of a compaction opens with old lines.
  if (thread.born == Duration{} || thread.relation == Relation::compaction) thread.born = clock;
  for (Call& call : thread.calls) {
    call.start = std::max(call.start, clock);
    call.end = clock = std::max(call.end, call.start);
  }
}

// Copies can keep their times. A session then precedes its resume, which ends later, and a
// subagent precedes its own subagents, which end sooner.
auto placing_order(const Thread& thread) {
  const Call& last = thread.calls.back();
  return std::tuple{thread.relation, thread.born,
                    thread.relation == Relation::session ? last.end : -last.end,
                    thread.calls.size(), last.key};
}

struct AgentPlace {
  std::size_t session = 0;
  std::size_t agent = 0;
};

struct CallPlace {
  std::size_t session = 0;
  std::size_t agent = 0;
  std::size_t call = 0;
};

// Where a thread sets out from.
struct Origin {
  CallPlace at;
  Key kind = kNoKey;
  Join join = Join::never;
};

class Linker {
 public:
  explicit Linker(ReadReport& report) : report_{&report} {}

  void place(const Thread& thread) {
    std::optional<CallPlace> copied;
    std::optional<std::size_t> first_own;
    for (std::size_t i = 0; i < thread.calls.size() && !first_own; ++i) {
      const auto original = calls_.find(thread.calls[i].key);
      if (original == calls_.end()) {
        first_own = i;
      } else {
        copied = original->second;
      }
    }
    const AgentPlace agent = first_own ? choose_agent(thread, *first_own, copied)
                                       : AgentPlace{copied->session, copied->agent};
    add_calls(thread, agent);
    for (const Key id : thread.ids) {
      if (id != kNoKey) agents_.try_emplace(id, agent);
    }
    for (const Spawn& spawn : thread.spawns) {
      const CallPlace at = calls_.at(thread.calls[spawn.call].key);
      if (at.session != agent.session || spawn.name == kNoKey) continue;
      spawns_[mix(at.session, spawn.name)].try_emplace(call(at).start,
                                                       Origin{at, spawn.kind, spawn.join});
    }
  }

  std::vector<Session> take_sessions() { return std::move(sessions_); }

 private:
  const Call& call(CallPlace at) const { return sessions_[at.session].calls[at.call]; }

  // The agent's last call that had started by then, or else its first.
  CallPlace call_before(AgentPlace place, Duration time) const {
    const Session& session = sessions_[place.session];
    const std::vector<std::size_t>& calls = session.agents[place.agent].calls;
    const auto later = std::partition_point(calls.begin() + 1, calls.end(), [&](std::size_t i) {
      return session.calls[i].start < time;
    });
    return {place.session, place.agent, *std::prev(later)};
  }

  std::optional<AgentPlace> find_parent(const Thread& thread) const {
    for (const Key id : thread.parents) {
      if (const auto found = agents_.find(id); found != agents_.end()) return found->second;
    }
    return std::nullopt;
  }

  // Prompts recur and ids are short, so of the spawns with its name the latest before it counts.
  std::optional<Origin> find_spawn(const Thread& thread, std::size_t session) const {
    for (const Key name : thread.names) {
      const auto found = spawns_.find(mix(session, name));
      if (found == spawns_.end()) continue;
      const auto later = found->second.upper_bound(thread.born);
      return (later == found->second.begin() ? later : std::prev(later))->second;
    }
    return std::nullopt;
  }

  std::optional<Origin> find_origin(const Thread& thread, std::optional<CallPlace> copied) const {
    const std::optional<AgentPlace> parent = find_parent(thread);
    if (parent && (thread.relation != Relation::session || !copied)) {
      if (const auto spawn = find_spawn(thread, parent->session)) return spawn;
      const CallPlace at = call_before(*parent, thread.born);
      if (!copied || call(*copied).start <= call(at).start)
        return Origin{at, thread.kind, thread.join};
    }
    if (copied) return Origin{*copied, thread.kind, thread.join};
    return std::nullopt;
  }

  // Whether the origin's agent was free to make the thread's calls itself.
  bool continues(const Thread& thread, const Call& first, CallPlace origin) const {
    if (thread.relation == Relation::subagent) return false;
    const Session& session = sessions_[origin.session];
    const AgentPlace agent{origin.session, origin.agent};
    if (thread.relation == Relation::compaction) {
      return call_before(agent, thread.calls.back().end).call == origin.call;
    }
    return session.calls[session.agents[origin.agent].calls.back()].end <= first.start;
  }

  AgentPlace choose_agent(const Thread& thread, std::size_t first_own,
                          std::optional<CallPlace> copied) {
    const std::optional<Origin> origin = find_origin(thread, copied);
    if (!origin) {
      if (thread.relation != Relation::session) {
        report_->repair("subagents whose parent is not in the input, as sessions", {thread.file});
      }
      sessions_.push_back({.file = thread.file, .agents = {Agent{}}});
      return {sessions_.size() - 1, 0};
    }
    const Call& first = thread.calls[first_own];
    // Inheritance is partly a guess, and a smaller prompt refutes it.
    const bool fits = first.in >= call(origin->at).in || thread.relation != Relation::subagent;
    if (thread.inherits && !copied && fits) inherited_ = origin->at.call;
    if (continues(thread, first, origin->at)) return {origin->at.session, origin->at.agent};

    Origin from = *origin;
    if (inherited_ || copied) from.kind = sessions_[from.at.session].agents[from.at.agent].kind;
    if (thread.relation == Relation::session) {
      from.at = call_before({from.at.session, from.at.agent}, first.start);
      from.join = Join::never;
    }
    return add_agent(from, thread);
  }

  AgentPlace add_agent(Origin from, const Thread& thread) {
    std::vector<Agent>& agents = sessions_[from.at.session].agents;
    std::size_t depth = 1;
    for (std::size_t up = from.at.agent; up != 0; up = agents[up].parent) ++depth;
    if (depth > kMaxAgentDepth) {
      report_->repair("subagents nested deeper than 8 levels, moved up", {thread.file});
      from.at = call_before({from.at.session, agents[from.at.agent].parent}, thread.born);
    }
    agents.push_back({.parent = from.at.agent,
                      .spawn_call = from.at.call,
                      .join = from.join,
                      .kind = from.kind});
    return {from.at.session, agents.size() - 1};
  }

  void add_calls(const Thread& thread, AgentPlace place) {
    Session& session = sessions_[place.session];
    std::vector<std::size_t>& order = session.agents[place.agent].calls;
    for (Call next : thread.calls) {
      const std::size_t index = session.calls.size();
      if (!calls_.try_emplace(next.key, CallPlace{place.session, place.agent, index}).second) {
        report_->skip("copies of requests in resumed or forked sessions", {thread.file});
        continue;
      }
      if (next.extends) {
        const CallPlace before = calls_.at(thread.calls[*next.extends].key);
        next.extends = before.session == place.session ? std::optional{before.call} : std::nullopt;
      }
      if (inherited_) next.extends = std::exchange(inherited_, std::nullopt);
      if (next.out_repaired) report_->repair("implausible output counts", {thread.file});
      const auto later = std::partition_point(order.begin(), order.end(), [&](std::size_t i) {
        return session.calls[i].start <= next.start;
      });
      order.insert(later, index);
      session.calls.push_back(next);
    }
  }

  ReadReport* report_;
  std::vector<Session> sessions_;
  std::unordered_map<Key, CallPlace> calls_;
  std::unordered_map<Key, AgentPlace> agents_;
  std::unordered_map<Key, std::map<Duration, Origin>> spawns_;  // By session and name.
  std::optional<std::size_t> inherited_;  // What the next call to be added extends.
};

}  // namespace

std::vector<Session> link_threads(std::vector<Thread> threads, ReadReport& report) {
  std::erase_if(threads, [&report](const Thread& thread) {
    if (thread.calls.empty()) report.skip("logs without a request", {thread.file});
    return thread.calls.empty();
  });
  for (Thread& thread : threads) put_calls_in_sequence(thread);
  std::stable_sort(threads.begin(), threads.end(), [](const Thread& a, const Thread& b) {
    return placing_order(a) < placing_order(b);
  });
  Linker linker{report};
  for (Thread& thread : threads) linker.place(std::exchange(thread, {}));
  return linker.take_sessions();
}

}  // namespace reprise::logs
