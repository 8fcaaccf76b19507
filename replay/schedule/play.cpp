#include "replay/schedule/play.hpp"

#include <algorithm>

namespace reprise {

Play::Play(const Plan& plan, Time now, Pace pace)
    : plan_{&plan},
      pace_{pace},
      origin_{plan.turn({0, 0}).start},
      streams_(plan.conversations.size()),
      live_{0} {
  think(0, now, {});
}

Play::Play(const Plan& plan, Duration start_point)
    : plan_{&plan}, origin_{start_point}, streams_(plan.conversations.size()) {
  std::vector<const Group*> group_of(streams_.size());
  for (const Group& group : plan.groups) {
    for (const std::size_t child : group.children) group_of[child] = &group;
  }
  for (std::size_t c = 0; c < streams_.size(); ++c) {
    const Group* group = group_of[c];
    if (group != nullptr && group->start > origin_ &&
        group->spawn_turn >= streams_[group->parent].next) {
      continue;
    }
    const auto& turns = plan.conversations[c].turns;
    Stream& stream = streams_[c];
    while (stream.next < turns.size() && turns[stream.next].start < origin_) ++stream.next;
    stream.state = stream.next < turns.size() ? State::thinking : State::ended;
  }
  // The root sends first, then the children by group.
  if (streams_[0].state == State::thinking) live_.push_back(0);
  for (const Group& group : plan.groups) {
    for (const std::size_t child : group.children) {
      if (streams_[child].state == State::thinking) live_.push_back(child);
    }
  }
}

std::vector<TurnRef> Play::primers() const {
  std::vector<TurnRef> turns;
  for (const std::size_t c : live_) {
    if (streams_[c].next > 0) turns.push_back({c, streams_[c].next - 1});
  }
  return turns;
}

Duration Play::least_offset() const {
  Duration least = Duration::max();
  for (const std::size_t c : live_) {
    if (!joining(c)) least = std::min(least, offset(c));
  }
  return least;
}

void Play::resume(Time now, Duration skip, Pace pace) {
  pace_ = pace;
  for (const std::size_t c : live_) think(c, now, offset(c) - skip);
}

std::optional<Time> Play::next_timer() const {
  std::optional<Time> earliest;
  for (const std::size_t c : live_) {
    const Stream& stream = streams_[c];
    if (stream.state != State::thinking) continue;
    earliest = std::min(earliest.value_or(Time::max()), stream.due);
  }
  return earliest;
}

void Play::hasten_timers(Duration by) {
  for (const std::size_t c : live_) {
    if (streams_[c].state == State::thinking) streams_[c].due -= by;
  }
}

bool Play::fire_timers(Time now) {
  bool unblocked = false;
  for (const std::size_t c : live_) {
    Stream& stream = streams_[c];
    if (stream.state != State::thinking || stream.due > now) continue;
    stream.state = State::ready;
    unblocked = unblocked || !joining(c);
  }
  return unblocked;
}

std::optional<Play::Ready> Play::take(Time now) {
  const auto chosen = choose();
  if (!chosen) return std::nullopt;
  Stream& stream = streams_[*chosen];
  stream.state = State::in_flight;
  ++in_flight_;
  Ready ready{{*chosen, stream.next}, stream.due};
  if (stream.replied) ready.idle = std::max(Duration{}, stream.due - *stream.replied);
  spawn(now, ready.turn, /*overlapping=*/true);
  fire_timers(now);
  return ready;
}

void Play::on_done(Time now, TurnRef turn, bool abandon) {
  --in_flight_;
  // A turn that this reply releases could not have left earlier, so it was not due earlier.
  for (const std::size_t c : live_) {
    Stream& held = streams_[c];
    if (held.state == State::in_flight || held.due >= now) continue;
    if (joining(c) || behind_barrier(c)) held.due = now;
  }
  const std::size_t c = turn.conversation;
  std::erase(live_, c);
  if (!abandon) spawn(now, turn, /*overlapping=*/false);
  streams_[c].replied = now;
  if (abandon || ++streams_[c].next == plan_->conversations[c].turns.size()) return end(c);
  live_.push_back(c);
  think(c, now, std::min(next_turn(c).delay, pace_.turn_delay_cap.value_or(Duration::max())));
}

const Turn& Play::next_turn(std::size_t conversation) const {
  return plan_->turn({conversation, streams_[conversation].next});
}

Duration Play::offset(std::size_t conversation) const {
  return std::max(Duration{}, next_turn(conversation).start - origin_);
}

bool Play::joining(std::size_t conversation) const {
  const auto running = [&](std::size_t child) { return streams_[child].state != State::ended; };
  return std::any_of(plan_->groups.begin(), plan_->groups.end(), [&](const Group& group) {
    return group.parent == conversation && group.join_turn == streams_[conversation].next &&
           std::any_of(group.children.begin(), group.children.end(), running);
  });
}

bool Play::behind_barrier(std::size_t conversation) const {
  const auto& waits = next_turn(conversation).waits_for;
  return std::any_of(waits.begin(), waits.end(), [&](TurnRef other) {
    return streams_[other.conversation].next <= other.turn;
  });
}

std::optional<std::size_t> Play::choose() const {
  for (const std::size_t c : live_) {
    if (streams_[c].state == State::ready && !behind_barrier(c) && !joining(c)) return c;
  }
  if (ended() || in_flight_ > 0 || next_timer()) return std::nullopt;
  // Nothing could release anyone: a trace whose file order and times disagree can make turns wait
  // for each other. The one recorded first goes.
  return *std::min_element(live_.begin(), live_.end(), [&](std::size_t a, std::size_t b) {
    return next_turn(a).start < next_turn(b).start;
  });
}

void Play::think(std::size_t conversation, Time now, Duration wait) {
  streams_[conversation].state = State::thinking;
  streams_[conversation].due = now + (pace_.no_waits ? Duration{} : std::max(wait, Duration{}));
}

void Play::spawn(Time now, TurnRef turn, bool overlapping) {
  for (const Group& group : plan_->groups) {
    if (TurnRef{group.parent, group.spawn_turn} != turn) continue;
    if (group.overlaps_spawn_turn != overlapping) continue;
    const Duration from = overlapping ? plan_->turn(turn).start : group.start;
    auto position =
        overlapping ? std::find(live_.begin(), live_.end(), turn.conversation) + 1 : live_.end();
    for (const std::size_t child : group.children) {
      if (streams_[child].state != State::unborn) continue;
      position = live_.insert(position, child) + 1;
      think(child, now, next_turn(child).start - from);
    }
  }
}

// Children that it never spawned end with it, which releases whatever waits for their turns.
void Play::end(std::size_t conversation) {
  streams_[conversation].state = State::ended;
  streams_[conversation].next = plan_->conversations[conversation].turns.size();
  for (const Group& group : plan_->groups) {
    if (group.parent != conversation) continue;
    for (const std::size_t child : group.children) {
      if (streams_[child].state == State::unborn) end(child);
    }
  }
}

}  // namespace reprise
