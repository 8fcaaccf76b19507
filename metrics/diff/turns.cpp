#include "metrics/diff/turns.hpp"

#include <algorithm>

#include "base/random.hpp"
#include "metrics/summary/measurements.hpp"

namespace reprise {
namespace {

std::uint64_t turn_key(const Record& record, bool fixed_length) {
  const std::uint64_t lengths = mix(record.planned_in.n, record.planned_out.n);
  if (fixed_length) return mix(record.number, lengths);
  // A conversation's id begins with its trace's.
  return mix(mix(std::hash<std::string>{}(record.conversation_id), record.turn),
             mix(record.play, lengths));
}

// A request that is still open has no record while its run goes on. So a cut takes only the
// requests that had ended by then, from both sides alike, and those that never did.
Pairing::Side seen_until(const RunTurns& run, std::optional<double> cut_s) {
  Pairing::Side side{&run, cut_s.value_or(run.seconds)};
  for (const RunTurn& turn : run.turns) {
    const double ms = turn.lost ? 0 : turn.sample.end_ms;
    if (!cut_s || run.at(turn.sample, ms) <= *cut_s) side.turns.push_back(&turn);
  }
  return side;
}

}  // namespace

RunTurns::RunTurns(const Path& folder, const RunInfo& info) : run{info} {
  const Measurements measured{folder, info, [&](const Record& record, const Sample& sample) {
                                if (record.phase == Phase::profiling)
                                  turns.push_back({turn_key(record, info.fixed_length()), sample});
                              }};
  for (RunTurn& turn : turns) {
    const Outcome outcome = turn.sample.outcome;
    turn.from_due = info.open_loop();
    turn.lost =
        outcome == Outcome::cancelled ? measured.stalled(turn.sample) : outcome != Outcome::ok;
  }
  std::ranges::sort(turns, {}, &RunTurn::key);
  if (!measured.window) return;
  start = measured.window->start;
  seconds = info.decided_after ? to_seconds(*info.decided_after) : measured.window->seconds();
}

Pairing::Pairing(const RunTurns& earlier, const RunTurns& later, std::optional<double> horizon_s) {
  const bool timed = earlier.run.window > Duration{} || later.run.window > Duration{};
  const bool stopped = earlier.run.decided_after || later.run.decided_after;
  if (!horizon_s && timed && (stopped || earlier.run.window != later.run.window)) {
    horizon_s = std::min(earlier.seconds, later.seconds);
  }
  before = seen_until(earlier, horizon_s);
  after = seen_until(later, horizon_s);
  auto other = after.turns.begin();
  for (const RunTurn* turn : before.turns) {
    while (other != after.turns.end() && (*other)->key < turn->key) ++other;
    if (other != after.turns.end() && (*other)->key == turn->key) pairs.push_back({turn, *other++});
  }
}

bool Pairing::paired() const {
  return 2 * pairs.size() > std::min(before.turns.size(), after.turns.size());
}

}  // namespace reprise
