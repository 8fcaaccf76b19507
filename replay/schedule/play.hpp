// One replay of a trace: the think times, spawns, joins and barriers of its conversations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "traces/plan.hpp"

namespace reprise {

// How recorded waits are replayed.
struct Pace {
  bool no_waits = false;
  std::optional<Duration> turn_delay_cap;
};

// A request costs the logarithm of the number of conversations, however many of them run at once.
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
  void hasten_timers(Duration by) { hastened_ += by; }

  // Returns whether a timer fired whose turn no join blocks.
  bool fire_timers(Time now);

  // The next request whose timer has fired and that nothing holds, which is then in flight.
  std::optional<Ready> take(Time now);

  // With `abandon`, the conversation sends no further turn.
  void on_done(Time now, TurnRef turn, bool abandon);

  std::size_t in_flight() const { return in_flight_; }
  bool ended() const { return live_ == 0; }

 private:
  enum class State : std::uint8_t { unborn, thinking, ready, in_flight, ended };

  // Orders the conversations that could send at once. The one that has waited longest since its
  // last reply goes first, and children spawned by a send follow their parent directly.
  using Place = std::vector<std::size_t>;
  // Groups by a turn of their parent, sorted.
  using GroupIndex = std::vector<std::pair<TurnRef, const Group*>>;

  struct Stream {
    State state = State::unborn;
    std::size_t next = 0;  // Earlier turns have ended.
    Time due;              // While it thinks, hastened_ is still to be taken off.
    std::optional<Time> replied;
    Place place;
    std::size_t joins = 0;     // Children that its next turn still waits for.
    std::size_t barriers = 0;  // Other turns that it still waits for.
  };

  struct Waiter {
    TurnRef turn;
    bool joins = false;
  };

  Play(const Plan& plan, Pace pace, Duration origin);

  const Turn& next_turn(std::size_t conversation) const;
  Duration offset(std::size_t conversation) const;
  std::vector<std::size_t> live_in_order() const;
  std::optional<std::size_t> choose();
  void begin_turn(std::size_t conversation, Place place);
  void think(std::size_t conversation, Time now, Duration wait);
  void release_waiters(std::size_t conversation);
  void spawn(Time now, TurnRef turn, bool overlapping);
  void end(std::size_t conversation);

  const Plan* plan_;
  Pace pace_;
  Duration origin_;              // The start point, in recorded time.
  std::vector<Stream> streams_;  // One per conversation.
  GroupIndex by_spawn_;
  GroupIndex by_join_;
  std::set<std::pair<Time, std::size_t>> timers_;  // Of the conversations that think.
  Duration hastened_{};
  std::multimap<TurnRef, Waiter> waiters_;  // By the turn that must end.
  std::map<Place, std::size_t> sendable_;   // Ready, and held by nothing.
  std::size_t places_ = 0;
  std::size_t live_ = 0;  // Born and not ended.
  std::size_t in_flight_ = 0;
  Time last_reply_;
};

}  // namespace reprise
