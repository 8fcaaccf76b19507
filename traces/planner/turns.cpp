#include "traces/planner/turns.hpp"

#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "traces/id_set.hpp"

namespace reprise {
namespace {

// An id past the last whole block stands for no text of its own.
Blocks sent_blocks(const Turn& turn, Tokens block_size) {
  return std::min(turn.ids.size(), whole_blocks(turn.in, block_size));
}

Tokens tail_of(const Turn& turn, Tokens block_size) {
  return turn.in - tokens_in(sent_blocks(turn, block_size), block_size);
}

struct RecordedSpan {
  double end_ms = 0;
  double start_ms = 0;
  TurnRef turn;

  // Requests that start together are unordered, even if they take no time.
  bool over_by(double ms) const { return start_ms < ms && end_ms <= ms; }
  bool operator<(const RecordedSpan& other) const {
    return std::tie(end_ms, start_ms, turn) < std::tie(other.end_ms, other.start_ms, other.turn);
  }
  bool operator>(const RecordedSpan& other) const { return other < *this; }
};

using LatestFirst = std::set<RecordedSpan, std::greater<>>;

// Of the other conversations' latest turns, those that no later one has waited out already.
std::vector<TurnRef> wait_frontier(const LatestFirst& latest, std::size_t waiting) {
  std::vector<TurnRef> waits;
  std::optional<double> last_start;
  for (const RecordedSpan& span : latest) {
    if (span.turn.conversation == waiting) continue;
    if (last_start && span.over_by(*last_start)) break;
    last_start = std::max(last_start.value_or(span.start_ms), span.start_ms);
    waits.push_back(span.turn);
  }
  std::sort(waits.begin(), waits.end());
  return waits;
}

}  // namespace

void lay_out_messages(std::vector<Turn>& turns, const std::vector<Placed>& recorded, Blocks system,
                      Tokens block_size) {
  system = std::min(system, sent_blocks(turns[0], block_size));
  turns[0].layout.lead = system;
  std::vector<std::size_t> owners{0};  // The turns whose blocks make up the context, in order.
  for (std::size_t k = 1; k < turns.size(); ++k) {
    const Blocks whole = sent_blocks(turns[k], block_size);
    const Blocks kept = std::min({common_prefix(turns[k - 1].ids, turns[k].ids), whole,
                                  sent_blocks(turns[k - 1], block_size)});
    const bool has_tail = tail_of(turns[k], block_size).n > 0;
    while (!owners.empty() && turns[owners.back()].layout.kept >= kept) owners.pop_back();
    Layout& layout = turns[k].layout;
    layout = {.kept = kept, .kept_from = owners.empty() ? 0 : owners.back()};
    owners.push_back(k);

    // A request ends with a user message, and no assistant message comes before the first.
    system = std::min(system, kept);
    const Blocks room = whole - kept - Blocks{has_tail ? 0 : 1};
    if (room.n < 0 && layout.kept_from > 0) {
      // Nothing is added, so the last kept block must have been the user's all along.
      Layout& owner = turns[layout.kept_from].layout;
      owner.lead = std::min(owner.lead, kept - Blocks{1} - owner.kept);
    } else if (room.n > 0 && kept > system) {
      layout.lead = std::min(room, covering_blocks(recorded[k - 1].request->out, block_size));
    }
  }
}

std::vector<Message> Plan::messages(TurnRef at) const {
  const std::vector<Turn>& turns = conversations[at.conversation].turns;
  std::vector<Message> list;
  Blocks end = sent_blocks(turns[at.turn], block_size);
  Tokens tail = tail_of(turns[at.turn], block_size);
  for (std::size_t k = at.turn;; k = turns[k].layout.kept_from) {
    const Layout& layout = turns[k].layout;
    const Blocks user = std::min(layout.kept + layout.lead, end);
    if (user < end || tail.n > 0) list.push_back({Role::user, user, end, tail});
    if (layout.kept < user) {
      list.push_back({k == 0 ? Role::system : Role::assistant, layout.kept, user});
    }
    if (layout.kept.n == 0) break;
    end = layout.kept;
    tail = {};
  }
  std::reverse(list.begin(), list.end());
  return list;
}

void add_cross_waits(Plan& plan, const Recorded& recorded, const std::vector<std::size_t>& scope) {
  if (scope.size() < 2) return;
  std::vector<RecordedSpan> by_end;
  for (const std::size_t c : scope) {
    for (std::size_t k = 0; k < recorded[c].size(); ++k) {
      by_end.push_back({recorded[c][k].end_ms(), recorded[c][k].start_ms(), {c, k}});
    }
  }
  std::vector<RecordedSpan> by_start = by_end;
  std::sort(by_end.begin(), by_end.end());
  std::sort(by_start.begin(), by_start.end(),
            [](const RecordedSpan& a, const RecordedSpan& b) { return a.start_ms < b.start_ms; });

  LatestFirst latest;  // Each conversation's last turn to have ended.
  std::map<std::size_t, RecordedSpan> latest_of;
  auto ended = by_end.begin();
  for (const RecordedSpan& next : by_start) {
    for (; ended != by_end.end() && ended->over_by(next.start_ms); ++ended) {
      const auto [slot, first] = latest_of.try_emplace(ended->turn.conversation, *ended);
      if (!first) latest.erase(slot->second);
      slot->second = *ended;
      latest.insert(*ended);
    }
    plan.conversations[next.turn.conversation].turns[next.turn.turn].waits_for =
        wait_frontier(latest, next.turn.conversation);
  }
}

void count_ideal_hits(Plan& plan, const Recorded& recorded) {
  std::vector<std::tuple<double, std::size_t, TurnRef>> order;
  for (std::size_t c = 0; c < recorded.size(); ++c) {
    for (std::size_t k = 0; k < recorded[c].size(); ++k) {
      order.emplace_back(recorded[c][k].t, plan.turn({c, k}).source.front(), TurnRef{c, k});
    }
  }
  std::sort(order.begin(), order.end());
  IdSet seen;
  for (const auto& [t, index, at] : order) {
    Turn& turn = plan.conversations[at.conversation].turns[at.turn];
    turn.ideal_hits = seen.add(turn.ids);
  }
}

}  // namespace reprise
