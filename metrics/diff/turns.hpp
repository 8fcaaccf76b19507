// The requests of two runs, and which of them are the same turn.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "metrics/records/run_info.hpp"
#include "metrics/records/sample.hpp"

namespace reprise {

struct RunTurn {
  std::uint64_t key = 0;  // Equal for the same turn of the same play, at the same lengths.
  Sample sample;
  bool lost = false;      // It failed, overflowed or stalled.
  bool from_due = false;  // Its run had set arrival times, so its lateness counts.
};

// The profiling requests of one run.
struct RunTurns {
  RunTurns(const Path& folder, const RunInfo& info);

  // Seconds into the window.
  double at(const Sample& sample, double ms = 0) const {
    return to_seconds(sample.after(ms) - start);
  }

  RunInfo run;
  Time start;
  double seconds = 0;  // Of the window, or as much of it as a run that stopped early went by.
  std::vector<RunTurn> turns;  // By key.
};

struct TurnPair {
  const RunTurn* before = nullptr;
  const RunTurn* after = nullptr;
};

// One run beside another. It points into both.
struct Pairing {
  // If their windows differ, or with `horizon_s`, each is seen up to the same point.
  Pairing(const RunTurns& earlier, const RunTurns& later, std::optional<double> horizon_s = {});

  struct Side {
    const RunTurns* run = nullptr;
    double seconds = 0;
    std::vector<const RunTurn*> turns;

    double progress(const RunTurn& turn) const {
      return run->at(turn.sample, turn.sample.end_ms) / seconds;
    }
  };

  // Most turns of the side with fewer must be the other's too.
  bool paired() const;

  Side before;
  Side after;
  std::vector<TurnPair> pairs;
};

}  // namespace reprise
