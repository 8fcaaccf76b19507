#include "replay/run/workload/identity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/random.hpp"

namespace reprise {
namespace {

enum IdKind : std::uint8_t { kMarkerId, kRequestId, kSessionId };

std::optional<std::size_t> parent_of(const Plan& plan, std::size_t conversation) {
  if (conversation == 0) return std::nullopt;
  for (const Group& group : plan.groups) {
    const auto& children = group.children;
    if (std::count(children.begin(), children.end(), conversation) > 0) return group.parent;
  }
  return std::nullopt;
}

const char* source_kind(ConversationKind kind) {
  if (kind == ConversationKind::root) return "weka_main";
  return kind == ConversationKind::side_chain ? "weka_flat" : "weka_subagent";
}

}  // namespace

Identity::Identity(std::string_view salt) {
  for (const char c : salt) key_ = mix(key_, static_cast<unsigned char>(c));
}

std::string Identity::cache_bust(std::uint64_t cache_scope) const {
  return fmt::format("{:012x}", mix(mix(key_, kMarkerId), cache_scope) >> 16);
}

std::string Identity::uuid(std::uint64_t kind, std::uint64_t a, std::uint64_t b) const {
  const std::uint64_t high = mix(mix(mix(key_, kind), a), b);
  const std::uint64_t low = mix(high, key_);
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}", high >> 32, high >> 16 & 0xffff,
                     high & 0xfff, 0x8000 | low >> 50, low & 0xffffffffffff);
}

Record Identity::describe(const Send& send, const Plan& plan, std::size_t urls) const {
  const Conversation& conversation = plan.conversations[send.turn.conversation];
  const Turn& turn = plan.turn(send.turn);
  Record record;
  record.number = send.number;
  record.request_id = uuid(kRequestId, send.number, 0);
  record.correlation_id = uuid(kSessionId, send.play, send.turn.conversation);
  record.root_correlation_id = uuid(kSessionId, send.play, 0);
  for (auto up = parent_of(plan, send.turn.conversation); up; up = parent_of(plan, *up)) {
    if (record.agent_depth++ == 0) record.parent_correlation_id = uuid(kSessionId, send.play, *up);
  }
  record.lane = send.lane;
  record.play = send.play;
  record.trace_id = plan.trace_id;
  record.conversation_id = conversation.id;
  record.turn = send.turn.turn;
  record.source = turn.source;
  record.source_kind = source_kind(conversation.kind);
  record.url = urls > 1 ? send.route % urls : 0;
  record.phase = send.phase;
  record.due = send.due;
  record.idle = send.idle;
  record.planned_in = turn.in;
  record.planned_out = send.max_output;
  record.ideal_hits = turn.ideal_hits;
  record.blocks = turn.ids.size();
  return record;
}

}  // namespace reprise
