// One replay of a trace: the think times, spawns, joins and barriers of its conversations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "traces/plan.hpp"

namespace reprise {

// How recorded waits are replayed.
struct Pace {
  bool no_waits = false;
  std::optional<Duration> turn_delay_cap;
};

class Play {
 public:
  struct Ready {
    TurnRef turn;
    Time due;
    std::optional<Duration> idle;
  };

  // From the root's first turn, which is due at once.
  Play(const Plan& plan, Time now, Pace pace);

  // As the recording stood at `start_point`. Nothing is due until resume().
  Play(const Plan& plan, Duration start_point);

  // The last turn before the start point of each conversation that is under way.
  std::vector<TurnRef> primers() const;
  Duration lead(TurnRef primer) const { return origin_ - plan_->turn(primer).start; }
  void on_primed(Time now, TurnRef primer) { streams_[primer.conversation].replied = now; }

  // The least recorded time from the start point to a next turn that no join blocks.
  Duration least_offset() const;

  // Each next turn is due at its recorded offset from the start point, less `skip`.
  // Nothing may be in flight.
  void resume(Time now, Duration skip, Pace pace);

  std::optional<Time> next_timer() const;
  void hasten_timers(Duration by);

  // Returns whether a timer fired whose turn no join blocks.
  bool fire_timers(Time now);

  // The next request whose timer has fired and that nothing holds, which is then in flight.
  std::optional<Ready> take(Time now);

  // With `abandon`, the conversation sends no further turn.
  void on_done(Time now, TurnRef turn, bool abandon);

  std::size_t in_flight() const { return in_flight_; }
  bool ended() const { return live_.empty(); }

 private:
  enum class State : std::uint8_t { unborn, thinking, ready, in_flight, ended };

  struct Stream {
    State state = State::unborn;
    std::size_t next = 0;  // Earlier turns have ended.
    Time due;
    std::optional<Time> replied;
  };

  const Turn& next_turn(std::size_t conversation) const;
  Duration offset(std::size_t conversation) const;
  bool joining(std::size_t conversation) const;
  bool behind_barrier(std::size_t conversation) const;
  std::optional<std::size_t> choose() const;
  void think(std::size_t conversation, Time now, Duration wait);
  void spawn(Time now, TurnRef turn, bool overlapping);
  void end(std::size_t conversation);

  const Plan* plan_;
  Pace pace_;
  Duration origin_;                // The start point, in recorded time.
  std::vector<Stream> streams_;    // One per conversation.
  std::vector<std::size_t> live_;  // Born and not ended, in the order in which they get to send.
  std::size_t in_flight_ = 0;
};

}  // namespace reprise
