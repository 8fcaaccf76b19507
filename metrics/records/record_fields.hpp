// The names of a record's fields in its line, shared by the writer and the reader. `R` is Record
// or const Record, and `field` is called with each name and member.
#pragma once

#include <array>
#include <string_view>

#include "metrics/records/record.hpp"

namespace reprise {

// In the order of the enumerators.
inline constexpr std::array<std::string_view, 2> kPhaseNames{"warmup", "profiling"};
inline constexpr std::array<std::string_view, 5> kOutcomeNames{"ok", "failed", "empty", "overflow",
                                                               "cancelled"};

inline std::string_view name_of(Phase phase) {
  return kPhaseNames[static_cast<std::size_t>(phase)];
}
inline std::string_view name_of(Outcome outcome) {
  return kOutcomeNames[static_cast<std::size_t>(outcome)];
}

inline bool is_error(Outcome outcome) {
  return outcome == Outcome::failed || outcome == Outcome::empty;
}

// Under "metadata", by AIPerf's names.
template <class R, class Field>
void each_metadata_field(R& record, Field&& field) {
  field("session_num", record.number);
  field("x_request_id", record.request_id);
  field("x_correlation_id", record.correlation_id);
  field("parent_correlation_id", record.parent_correlation_id);
  field("root_correlation_id", record.root_correlation_id);
  field("conversation_id", record.conversation_id);
  field("turn_index", record.turn);
  field("source_trace_id", record.trace_id);
  field("source_kind", record.source_kind);
  field("agent_depth", record.agent_depth);
  field("phase_kind", record.phase);
}

// Under "reprise". Times are since the run began.
template <class R, class Field>
void each_own_field(R& record, Field&& field) {
  auto& reply = record.reply;
  field("outcome", reply.outcome);
  field("finish_reason", reply.finish_reason);
  field("lane", record.lane);
  field("play", record.play);
  field("source", record.source);
  field("url", record.url);
  field("idle_ns", record.idle);
  field("due_ns", record.due);
  field("start_ns", reply.start);
  field("connected_ns", reply.connected);
  field("uploaded_ns", reply.uploaded);
  field("headers_ns", reply.headers);
  field("first_token_ns", reply.first_token);
  field("first_answer_ns", reply.first_answer);
  field("last_token_ns", reply.last_token);
  field("last_event_ns", reply.last_event);
  field("end_ns", reply.end);
  field("planned_in", record.planned_in);
  field("planned_out", record.planned_out);
  field("prompt_tokens", reply.usage.prompt);
  field("completion_tokens", reply.usage.completion);
  field("reasoning_tokens", reply.usage.reasoning);
  field("cached_tokens", reply.usage.cached);
  field("reusable_tokens", record.reusable);
  field("ideal_hit_blocks", record.ideal_hits);
  field("blocks", record.blocks);
  field("bytes_sent", reply.bytes_sent);
  field("bytes_received", reply.bytes_received);
  field("reused_connection", reply.reused_connection);
  field("resent", reply.resent);
}

template <class F, class Field>
void each_failure_field(F& failure, Field&& field) {
  field("code", failure.status);
  field("type", failure.type);
  field("message", failure.message);
}

}  // namespace reprise
