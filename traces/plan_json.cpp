#include <fmt/format.h>

#include "base/json.hpp"
#include "traces/plan.hpp"

namespace reprise {
namespace {

template <class Items, class Write>
std::string json_array_of(const Items& items, const Write& write) {
  std::string text = "[";
  for (std::size_t i = 0; i < items.size(); ++i) text += (i == 0 ? "" : ", ") + write(i);
  return text + "]";
}

std::string planned_turn_json(const Plan& plan, TurnRef at,
                              const std::vector<std::string>& served_models) {
  const Turn& turn = plan.turn(at);
  const std::string waits = json_array_of(turn.waits_for, [&](std::size_t i) {
    const TurnRef other = turn.waits_for[i];
    return fmt::format("[{}, {}]", json_string(plan.conversations[other.conversation].id),
                       other.turn);
  });
  return fmt::format(
      R"({{"source": [{}], "t_ms": {}, "delay_ms": {}, "model": {}, "max_tokens": {}, )"
      R"("hit_blocks": {}, "total_blocks": {}, "waits_for": {}, "messages": "{}"}})",
      fmt::join(turn.source, ", "), to_ms(turn.start),
      at.turn == 0 ? "null" : fmt::to_string(to_ms(turn.delay)),
      json_string(served_models[turn.model % served_models.size()]), turn.out.n, turn.ideal_hits.n,
      turn.ids.size().n, waits, in_short(plan.messages(at)));
}

std::string planned_group_json(const Plan& plan, const Group& group) {
  const auto name = [&](std::size_t c) { return json_string(plan.conversations[c].id); };
  return fmt::format(
      R"({{{}"children": {}, "spawn_turn": {}, "join_turn": {}, "start_ms": {}}})",
      group.parent == 0 ? "" : fmt::format(R"("parent": {}, )", name(group.parent)),
      json_array_of(group.children, [&](std::size_t i) { return name(group.children[i]); }),
      group.spawn_turn, group.join_turn ? fmt::to_string(*group.join_turn) : "null",
      to_ms(group.start));
}

}  // namespace

std::string in_short(const std::vector<Message>& messages) {
  std::string text;
  for (const Message& message : messages) {
    text += fmt::format("{}{}{}", text.empty() ? "" : " ", "SUA"[static_cast<int>(message.role)],
                        (message.end - message.begin).n);
    if (message.tail.n > 0) text += fmt::format("+{}", message.tail.n);
  }
  return text;
}

std::string plan_json(const Plan& plan, const std::vector<std::string>& served_models) {
  const auto conversation = [&](std::size_t c) {
    const auto turn = [&](std::size_t k) { return planned_turn_json(plan, {c, k}, served_models); };
    return fmt::format(R"({{"id": {}, "turns": {}}})", json_string(plan.conversations[c].id),
                       json_array_of(plan.conversations[c].turns, turn));
  };
  return fmt::format(
      R"({{"served_models": {}, "peak_context": {}, "conversations": {}, "groups": {}}})",
      json_array_of(served_models, [&](std::size_t i) { return json_string(served_models[i]); }),
      plan.peak_context.n, json_array_of(plan.conversations, conversation),
      json_array_of(plan.groups,
                    [&](std::size_t i) { return planned_group_json(plan, plan.groups[i]); }));
}

}  // namespace reprise
