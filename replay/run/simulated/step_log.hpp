// The token times of the requests on one group of workers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "replay/engine/sequence.hpp"

namespace reprise {

// A large cluster's requests do not fit the CPU's cache. But most steps serve the same requests in
// the same order as the step before, so each request is told of many steps at once.
class StepLog {
 public:
  // The request got an event at each of the times, with so many tokens in all.
  using Tell = std::function<void(std::uint64_t request, std::span<const Time>, Tokens)>;

  explicit StepLog(Tell tell) : tell_{std::move(tell)} {}

  // In order of time. A request has been told of all its events once its last is added.
  void add(const Emission& emission) {
    if (steps_.empty() || steps_.back() != emission.at) begin_step(emission.at);
    while (next_ < streaks_.size() && streaks_[next_].request != emission.request) tell_next();
    if (next_ == streaks_.size()) streaks_.push_back({emission.request, steps_.size() - 1});
    ++streaks_[next_].steps;
    streaks_[next_].tokens += emission.tokens;
    if (emission.last) return tell_next();
    streaks_[kept_++] = streaks_[next_++];
  }

  void tell_all() {
    end_step();
    end_step();  // One in which no request took part.
    steps_.clear();
  }

 private:
  // Steps in a row that each gave the request an event.
  struct Streak {
    std::uint64_t request = 0;
    std::size_t first = 0;
    std::size_t steps = 0;
    Tokens tokens;
  };

  static constexpr std::size_t kMostSteps = 1024;

  void begin_step(Time at) {
    if (steps_.size() < kMostSteps) {
      end_step();
    } else {
      tell_all();
    }
    steps_.push_back(at);
  }

  void end_step() {
    while (next_ < streaks_.size()) tell_next();
    streaks_.resize(kept_);
    next_ = kept_ = 0;
  }

  void tell_next() {
    const Streak& streak = streaks_[next_++];
    tell_(streak.request, std::span{steps_}.subspan(streak.first, streak.steps), streak.tokens);
  }

  Tell tell_;
  std::vector<Time> steps_;
  // Those before `kept_` were in this step. Those from `next_` on still may be.
  std::vector<Streak> streaks_;
  std::size_t kept_ = 0;
  std::size_t next_ = 0;
};

}  // namespace reprise
