#include "replay/schedule/play.hpp"

#include <algorithm>
#include <limits>
#include <span>

namespace reprise {
namespace {

constexpr std::size_t kLastIndex = std::numeric_limits<std::size_t>::max();

using IndexedGroup = std::pair<TurnRef, const Group*>;

// Those at the turns from `first` to `last`.
std::span<const IndexedGroup> groups_at(const std::vector<IndexedGroup>& index, TurnRef first,
                                        TurnRef last) {
  const auto before = [&](const IndexedGroup& entry) { return entry.first < first; };
  const auto not_after = [&](const IndexedGroup& entry) { return entry.first <= last; };
  return {std::partition_point(index.begin(), index.end(), before),
          std::partition_point(index.begin(), index.end(), not_after)};
}

}  // namespace

Play::Play(const Plan& plan, Pace pace, Duration origin)
    : plan_{&plan}, pace_{pace}, origin_{origin}, streams_(plan.conversations.size()) {
  for (const Group& group : plan.groups) {
    by_spawn_.emplace_back(TurnRef{group.parent, group.spawn_turn}, &group);
    if (group.join_turn) by_join_.emplace_back(TurnRef{group.parent, *group.join_turn}, &group);
  }
  std::sort(by_spawn_.begin(), by_spawn_.end());
  std::sort(by_join_.begin(), by_join_.end());
}

Play::Play(const Plan& plan, Time now, Pace pace) : Play{plan, pace, plan.turn({0, 0}).start} {
  begin_turn(0, {places_++});
  think(0, now, {});
}

Play::Play(const Plan& plan, Duration start_point) : Play{plan, Pace{}, start_point} {
  std::vector<const Group*> group_of(streams_.size());
  for (const Group& group : plan.groups) {
    for (const std::size_t child : group.children) group_of[child] = &group;
  }
  std::vector<bool> under_way(streams_.size());
  for (std::size_t c = 0; c < streams_.size(); ++c) {
    const Group* group = group_of[c];
    if (group != nullptr && group->start > origin_ &&
        group->spawn_turn >= streams_[group->parent].next) {
      continue;
    }
    const auto& turns = plan.conversations[c].turns;
    Stream& stream = streams_[c];
    while (stream.next < turns.size() && turns[stream.next].start < origin_) ++stream.next;
    under_way[c] = stream.next < turns.size();
    if (!under_way[c]) stream.state = State::ended;
  }
  // The root sends first, then the children by group.
  if (under_way[0]) begin_turn(0, {places_++});
  for (const Group& group : plan.groups) {
    for (const std::size_t child : group.children) {
      if (under_way[child]) begin_turn(child, {places_++});
    }
  }
}

std::vector<TurnRef> Play::primers() const {
  std::vector<TurnRef> turns;
  for (const std::size_t c : live_in_order()) {
    if (streams_[c].next > 0) turns.push_back({c, streams_[c].next - 1});
  }
  return turns;
}

Duration Play::least_offset() const {
  Duration least = Duration::max();
  for (const std::size_t c : live_in_order()) {
    if (streams_[c].joins == 0) least = std::min(least, offset(c));
  }
  return least;
}

void Play::resume(Time now, Duration skip, Pace pace) {
  pace_ = pace;
  timers_.clear();
  sendable_.clear();
  for (const std::size_t c : live_in_order()) think(c, now, offset(c) - skip);
}

std::optional<Time> Play::next_timer() const {
  if (timers_.empty()) return std::nullopt;
  return timers_.begin()->first - hastened_;
}

bool Play::fire_timers(Time now) {
  bool unblocked = false;
  while (!timers_.empty() && timers_.begin()->first - hastened_ <= now) {
    const std::size_t c = timers_.extract(timers_.begin()).value().second;
    Stream& stream = streams_[c];
    stream.state = State::ready;
    stream.due -= hastened_;
    if (stream.joins + stream.barriers == 0) sendable_.emplace(stream.place, c);
    unblocked = unblocked || stream.joins == 0;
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
  last_reply_ = std::max(last_reply_, now);
  const std::size_t c = turn.conversation;
  if (!abandon) spawn(now, turn, /*overlapping=*/false);
  streams_[c].replied = now;
  if (abandon || ++streams_[c].next == plan_->conversations[c].turns.size()) return end(c);
  release_waiters(c);
  begin_turn(c, {places_++});
  think(c, now, std::min(next_turn(c).delay, pace_.turn_delay_cap.value_or(Duration::max())));
}

const Turn& Play::next_turn(std::size_t conversation) const {
  return plan_->turn({conversation, streams_[conversation].next});
}

Duration Play::offset(std::size_t conversation) const {
  return std::max(Duration{}, next_turn(conversation).start - origin_);
}

std::vector<std::size_t> Play::live_in_order() const {
  std::vector<std::size_t> live;
  for (std::size_t c = 0; c < streams_.size(); ++c) {
    if (streams_[c].state != State::unborn && streams_[c].state != State::ended) live.push_back(c);
  }
  std::sort(live.begin(), live.end(),
            [&](std::size_t a, std::size_t b) { return streams_[a].place < streams_[b].place; });
  return live;
}

std::optional<std::size_t> Play::choose() {
  if (!sendable_.empty()) return sendable_.extract(sendable_.begin()).mapped();
  if (ended() || in_flight_ > 0 || !timers_.empty()) return std::nullopt;
  // Nothing could release anyone: a trace whose file order and times disagree can make turns wait
  // for each other. The one recorded first goes.
  const std::vector<std::size_t> live = live_in_order();
  const std::size_t first = *std::min_element(
      live.begin(), live.end(),
      [&](std::size_t a, std::size_t b) { return next_turn(a).start < next_turn(b).start; });
  streams_[first].due = std::max(streams_[first].due, last_reply_);
  return first;
}

// Notes what holds the conversation's next turn. Its timer is set apart from this.
void Play::begin_turn(std::size_t conversation, Place place) {
  Stream& stream = streams_[conversation];
  if (stream.state == State::unborn) ++live_;
  stream.state = State::thinking;
  stream.place = std::move(place);
  stream.joins = stream.barriers = 0;
  const TurnRef turn{conversation, stream.next};
  const auto wait_for = [&](TurnRef other, bool joins) {
    if (streams_[other.conversation].next > other.turn) return;
    waiters_.emplace(other, Waiter{turn, joins});
    ++(joins ? stream.joins : stream.barriers);
  };
  for (const TurnRef other : next_turn(conversation).waits_for) wait_for(other, false);
  for (const auto& [at, group] : groups_at(by_join_, turn, turn)) {
    for (const std::size_t child : group->children) {
      wait_for({child, plan_->conversations[child].turns.size() - 1}, true);
    }
  }
}

void Play::think(std::size_t conversation, Time now, Duration wait) {
  Stream& stream = streams_[conversation];
  stream.state = State::thinking;
  stream.due = now + hastened_ + (pace_.no_waits ? Duration{} : std::max(wait, Duration{}));
  timers_.emplace(stream.due, conversation);
}

// Of the conversation's turns that have ended.
void Play::release_waiters(std::size_t conversation) {
  const auto first = waiters_.lower_bound({conversation, 0});
  const auto last = waiters_.lower_bound({conversation, streams_[conversation].next});
  for (auto entry = first; entry != last; ++entry) {
    const auto [turn, joins] = entry->second;
    Stream& held = streams_[turn.conversation];
    // It may have left already, to end a deadlock.
    if (held.next != turn.turn || held.state == State::in_flight) continue;
    --(joins ? held.joins : held.barriers);
    if (held.joins + held.barriers > 0) continue;
    // It could not have left earlier, so it was not due earlier.
    if (held.state == State::ready) {
      held.due = std::max(held.due, last_reply_);
      sendable_.emplace(held.place, turn.conversation);
    } else if (held.due - hastened_ < last_reply_) {
      timers_.erase({held.due, turn.conversation});
      think(turn.conversation, last_reply_, {});
    }
  }
  waiters_.erase(first, last);
}

void Play::spawn(Time now, TurnRef turn, bool overlapping) {
  std::size_t group_place = kLastIndex;  // A later group goes before an earlier one.
  for (const auto& [at, group] : groups_at(by_spawn_, turn, turn)) {
    if (group->overlaps_spawn_turn != overlapping) continue;
    const Duration from = overlapping ? plan_->turn(turn).start : group->start;
    Place shared;
    if (overlapping) {
      shared = streams_[turn.conversation].place;
      shared.push_back(group_place--);
    }
    for (const std::size_t child : group->children) {
      if (streams_[child].state != State::unborn) continue;
      Place place = shared;
      place.push_back(places_++);
      begin_turn(child, std::move(place));
      think(child, now, next_turn(child).start - from);
    }
  }
}

// Children that it never spawned end with it, which releases whatever waits for their turns.
void Play::end(std::size_t conversation) {
  Stream& stream = streams_[conversation];
  if (stream.state != State::unborn) --live_;
  stream.state = State::ended;
  stream.next = plan_->conversations[conversation].turns.size();
  release_waiters(conversation);
  for (const auto& [at, group] :
       groups_at(by_spawn_, {conversation, 0}, {conversation, kLastIndex})) {
    for (const std::size_t child : group->children) {
      if (streams_[child].state == State::unborn) end(child);
    }
  }
}

}  // namespace reprise
