// The flags that were in force in a run, without secrets. Members have the names of the flags,
// times are in seconds, and an absent limit is no limit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/files.hpp"
#include "base/json.hpp"

namespace reprise {

struct RunSettings {
  struct Lanes {
    double trajectory_start_min_ratio = 0;
    double trajectory_start_max_ratio = 1;
    std::uint64_t warmup_requests_per_lane = 0;
    std::optional<double> warmup_grace_period;
    std::optional<double> system_idle_gap_cap_seconds;
    std::optional<double> trace_idle_gap_cap_seconds;
    std::optional<double> inter_turn_delay_cap_seconds;
    bool ignore_trace_delays = false;
  };
  struct FixedSchedule {
    double speedup = 1;
  };
  struct FixedLength {
    std::int64_t isl = 0;
    std::int64_t osl = 0;
    double spread = 0;
    std::int64_t shared_prefix = 0;
    std::optional<double> request_rate;  // Infinite for all at once.
  };
  struct Client {
    bool token_ids = false;
    bool use_legacy_max_tokens = false;
    std::string extra_inputs;  // A JSON object, or empty.
    std::vector<std::string> header_names;
    std::vector<std::string> session_headers;
    bool insecure = false;
    double connect_timeout = 0;
    std::optional<double> idle_timeout;
    double request_timeout_seconds = 0;
    std::string proxy = "none";
    bool batch_reads = false;
  };

  std::string public_dataset;
  std::optional<std::uint64_t> concurrency;
  std::optional<double> benchmark_duration;
  double benchmark_grace_period = 0;
  std::optional<double> failed_request_threshold;
  std::optional<std::int64_t> max_context_length;
  std::optional<std::uint64_t> num_dataset_entries;
  std::optional<std::int64_t> synthesis_max_osl;
  std::string cache_bust = "first_turn_prefix";
  bool tool_messages = false;
  bool real_text = false;
  bool live_replies = false;
  std::optional<std::uint64_t> request_count;  // Not with `lanes`.

  std::optional<double> session_rate;  // Per second. Of `lanes`, only the think times then apply.

  // A run has one of these three.
  std::optional<Lanes> lanes;
  std::optional<FixedSchedule> fixed_schedule;
  std::optional<FixedLength> fixed_length;

  std::optional<Client> client;                             // Not in virtual time.
  std::vector<std::pair<std::string, std::string>> engine;  // A simulated one's keys and values.
};

// One flat object, but for "engine". A sweep resumes only if its text is unchanged, so a new
// setting is left out while it has its default.
Json settings_json(const RunSettings& settings);
Json settings_json(const RunSettings::Client& client);

// Throws InputError naming `file`.
RunSettings settings_from(const Json& json, const Path& file);

// A number of a simulated run's engine. Keys at their defaults may not be saved.
double engine_number(const RunSettings& settings, std::string_view key, double otherwise = 0);

}  // namespace reprise
