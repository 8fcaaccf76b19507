// What a summary keeps of one record, and the one definition of each per-request metric.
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

struct Sample {
  explicit Sample(const Record& record);

  // The server's counts or, where it gave none, our estimates.
  bool estimated() const { return !prompt.known() || !completion.known(); }
  double input_tokens() const { return prompt.value_or(planned_in.value()); }
  double output_tokens() const { return completion.value_or(estimated_out.value()); }

  Time start;
  double late_ms;  // From its due time to `start`.
  // Since `start`.
  double first_token_ms;
  double first_answer_ms;
  double last_token_ms;
  double last_event_ms;
  double end_ms;

  SmallCount connecting_us, sending_us, first_gap_us, longest_gap_us;
  SmallCount prompt, completion, cached, reasoning;
  SmallCount planned_in, planned_out, estimated_out, reusable, ideal_hits, blocks;
  std::uint32_t play;
  std::uint32_t lane;
  float idle_s;  // Unknown for a conversation's first request.
  std::uint16_t url;
  bool root;
  bool reused_connection;
};
static_assert(sizeof(Sample) <= 128, "a summary holds one for each request of a run");

struct RequestMetric {
  std::string_view name;
  std::string_view unit;
  double (*of)(const Sample&);  // Not finite where the request has no such metric.
};

// All but inter_chunk_latency, which is a list.
std::span<const RequestMetric> request_metrics();

inline constexpr const char* kGapsMetric = "inter_chunk_latency";

}  // namespace reprise
