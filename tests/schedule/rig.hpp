// Plans written as timelines, and a virtual-time driver for schedules.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "replay/schedule/lanes.hpp"

namespace reprise {

// A recorded request, in seconds.
struct Span {
  double start;
  double api_time = 0;
};

inline Conversation conversation_of(const std::vector<Span>& spans) {
  Conversation conversation;
  for (const Span& span : spans) {
    Turn turn{
        .start = from_seconds(span.start), .api_time = from_seconds(span.api_time), .out = {9}};
    if (!conversation.turns.empty()) {
      const Turn& before = conversation.turns.back();
      turn.delay = std::max(Duration{}, turn.start - before.start - before.api_time);
    }
    conversation.turns.push_back(turn);
  }
  return conversation;
}

inline Plan plan_of(const std::vector<Span>& root) {
  return {.trace_id = "trace", .conversations = {conversation_of(root)}};
}

// Returns the child's index.
inline std::size_t add_child(Plan& plan, Group group, const std::vector<Span>& spans) {
  const Turn& spawner = plan.turn({group.parent, group.spawn_turn});
  group.overlaps_spawn_turn =
      spawner.api_time > Duration{} && group.start < spawner.start + spawner.api_time;
  group.children = {plan.conversations.size()};
  plan.groups.push_back(group);
  plan.conversations.push_back(conversation_of(spans));
  return group.children.front();
}

struct Answer {
  double seconds = 1;
  Outcome outcome = Outcome::ok;
};

struct Timeline {
  std::vector<Send> sends;
  std::vector<Time> sent_at;
  std::size_t cancelled = 0;
  Time end;
  ScheduleStatus status;

  // "conversation.turn@seconds" for each request of a phase, timed from that phase's start.
  std::string of(Phase phase, const std::function<bool(const Send&)>& keep) const {
    const Time zero = phase == Phase::profiling ? *status.profiling_start : Time{};
    std::string text;
    for (std::size_t i = 0; i < sends.size(); ++i) {
      const Send& send = sends[i];
      if (send.phase != phase || !keep(send)) continue;
      text += (text.empty() ? "" : " ") + std::to_string(send.turn.conversation) + "." +
              std::to_string(send.turn.turn) + "@" +
              std::to_string(std::llround(to_seconds(sent_at[i] - zero)));
    }
    return text;
  }
  std::string play(std::uint64_t number, Phase phase = Phase::profiling) const {
    return of(phase, [&](const Send& send) { return send.play == number; });
  }
};

// Ends at Stage::over, or when nothing more can happen.
inline Timeline drive(Schedule& schedule, const std::function<Answer(const Send&)>& server) {
  Timeline timeline;
  std::multimap<Time, std::pair<Send, Outcome>> replies;
  Time& now = timeline.end;
  while (true) {
    const std::size_t before = timeline.sends.size();
    schedule.advance(now, timeline.sends);
    for (std::size_t i = before; i < timeline.sends.size(); ++i) {
      const Answer answer = server(timeline.sends[i]);
      replies.insert({now + from_seconds(answer.seconds), {timeline.sends[i], answer.outcome}});
      timeline.sent_at.push_back(now);
    }
    const Time wakeup = schedule.next_wakeup().value_or(Time::max());
    if (schedule.status().stage == Stage::over || (replies.empty() && wakeup == Time::max())) break;
    if (replies.empty() || wakeup < replies.begin()->first) {
      now = wakeup;
      continue;
    }
    const auto reply = replies.extract(replies.begin());
    now = reply.key();
    schedule.on_done(now, reply.mapped().first, reply.mapped().second);
  }
  timeline.cancelled = replies.size();
  timeline.status = schedule.status();
  return timeline;
}

inline std::function<Answer(const Send&)> taking(double seconds) {
  return [seconds](const Send&) { return Answer{seconds}; };
}

}  // namespace reprise
