// The one reading of a record: its times, its token counts with their estimates, and its cache
// hits. Summaries, pages, targets and studies take them from here.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string_view>

#include "metrics/records/record.hpp"

namespace reprise {

// Arithmetic carries it along, so a metric is unknown whenever one of its terms is.
inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// A count in four bytes, which may be unknown.
class SmallCount {
 public:
  SmallCount() = default;
  explicit SmallCount(std::int64_t n);
  explicit SmallCount(std::optional<Tokens> tokens) : SmallCount{tokens ? tokens->n : -1} {}

  bool known() const { return n_ >= 0; }
  double value() const { return value_or(kUnknown); }
  double value_or(double otherwise) const { return known() ? n_ : otherwise; }

 private:
  std::int32_t n_ = -1;
};

enum class Timing : std::uint8_t {
  ttft,
  itl,  // Per output token after the first, to the end of the response.
  latency,
  latency_per_token,  // Its inverse is the E2E normalized interactivity.
};

struct Sample {
  explicit Sample(const Record& record);

  bool ok() const { return outcome == Outcome::ok; }

  // The server's counts or, where it gave none that can be true, our estimates.
  bool estimated() const { return !prompt.known() || !completion.known(); }
  double input_tokens() const { return prompt.value_or(planned_in.value()); }
  double output_tokens() const { return completion.value_or(estimated_out.value()); }

  // Of a success, its value. Of any other request, the least that it would have come to. A reply of
  // one token, or one that arrived in a single read, has no ITL. `from_due` adds our own lateness.
  double ms(Timing timing, bool from_due = false) const;
  // For how long it had had no token when it ended.
  double final_silence_ms() const;
  Time after(double ms) const;  // `start`, if `ms` is unknown.

  // What earlier prompts of the run had of this one, in the server's tokens.
  double reusable_tokens() const;
  // Whether the server claims hits on text that no earlier prompt can have had.
  bool impossible_hit() const;

  Time start;
  double late_ms;  // From its due time to `start`.
  // Since `start`.
  double first_token_ms;
  double first_answer_ms;
  double last_token_ms;
  double last_event_ms;
  double end_ms;

  SmallCount connecting_us, sending_us, first_gap_us, longest_gap_us;
  SmallCount prompt, completion, cached, reasoning;  // `cached` is known only with `prompt`.
  SmallCount planned_in, planned_out, estimated_out, reusable, unmarked, ideal_hits, blocks;
  SmallCount messages, events;  // Of the prompt; of the reply, those with content.
  std::uint32_t play;
  std::uint32_t lane;
  float idle_s;  // Unknown for a conversation's first request.
  std::uint16_t url;
  Outcome outcome;
  bool miscounted = false;  // The usage had a count that cannot be true, which is left out.
  bool root;
  bool reused_connection;
};
static_assert(sizeof(Sample) <= 144, "a summary holds one for each request of a run");

struct RequestMetric {
  std::string_view name;
  std::string_view unit;
  double (*of)(const Sample&);  // Not finite where the request has no such metric.
};

// All but inter_chunk_latency, which is a list.
std::span<const RequestMetric> request_metrics();

inline constexpr const char* kItlMetric = "full_response_inter_token_latency";
inline constexpr const char* kGapsMetric = "inter_chunk_latency";

}  // namespace reprise
