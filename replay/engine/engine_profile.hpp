// The sizes and costs of a simulated engine. Sizes are those of each worker.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "base/files.hpp"
#include "base/units.hpp"

namespace reprise {

// profile_fields() describes each member. The defaults are round figures of the order of a large
// model on one node of GPUs; they were measured on nothing.
struct EngineProfile {
  Tokens kv_capacity{16'000'000};
  Tokens cpu_capacity;
  std::int64_t draft_length = 0;
  double acceptance_length = 1;
  Tokens max_model_len{1'048'576};

  Tokens block_size = kDefaultBlockSize;
  std::int64_t max_num_seqs = 256;
  Tokens max_num_batched_tokens{8192};

  double step_ms = 6;
  double prefill_us_per_token = 15;
  double prefill_ns_per_pair = 0.1;
  double decode_us_per_token = 40;
  double decode_ns_per_pair = 1;
  double draft_ms_per_token = 0.5;
  double request_ms = 1;
  double request_us_per_token = 0.1;
  double cpu_us_per_token = 1;

  double step_jitter = 0;
  std::int64_t jitter_seed = 0;

  double batch_ms = 0;
  double prefill_ms = 0;
  double mixed_ms = 0;
  std::int64_t frontend_threads = 0;
  Tokens long_prefill_token_threshold;
  std::int64_t async_scheduling = 0;
  Tokens template_tokens;
  Tokens message_tokens{2};

  std::int64_t workers = 1;
  std::string routing = "round-robin";
  double session_affinity_s = 0;
  std::int64_t data_parallel_size = 1;
  std::int64_t prefill_workers = 0;
  double transfer_ms = 0;
  double transfer_us_per_token = 1;
  std::int64_t decode_reports_hits = 0;

  std::int64_t bytes_per_token = 0;
  std::int64_t kv_slots = 0;
  Tokens sliding_window;
  double window_share = 1;
  Tokens state_size;
  Tokens prefix_cache_retention_interval;
  double cpu_write_us_per_token = 0;
  Tokens disk_capacity;
  double disk_us_per_token = 10;

  // How far the costs can be trusted. The engine does not read these.
  std::int64_t fitted_batch = 0;
  Tokens fitted_context;
  double fitted_miss = 0;
  double estimate_error = 0;

  bool operator==(const EngineProfile&) const = default;

  // Prompt and output together. One request alone must fit the KV memory, or its slot.
  Tokens context_limit() const;

  // Of a token's KV, the part in layers that keep every token. Never quite 0.
  double full_attention_share() const;

  std::int64_t all_workers() const { return workers + prefill_workers; }
  bool has_tiers() const { return cpu_capacity.n > 0 || disk_capacity.n > 0; }
  // The tiers save prefill, so only the workers that prefill have them.
  std::int64_t tiered_workers() const { return prefill_workers > 0 ? prefill_workers : workers; }
};

// A key of the YAML file and, with dashes, a flag.
struct ProfileField {
  std::string_view name;
  std::variant<Tokens EngineProfile::*, std::int64_t EngineProfile::*, double EngineProfile::*,
               std::string EngineProfile::*>
      member;
  std::string_view meaning;
  // Left out of saved files at its default, so that sweeps from before it still resume.
  bool optional = false;

  std::string flag() const;
  bool is_saved(const EngineProfile& profile) const { return !optional || get(profile) != get({}); }
  std::string get(const EngineProfile& profile) const;
  // A size in bytes is divided by the profile's bytes_per_token. Throws InputError.
  void set(EngineProfile& profile, std::string_view typed) const;
};

// Set values in this order: bytes_per_token comes before the sizes that need it.
std::span<const ProfileField> profile_fields();

// "3M" tokens, or "80GB" if `bytes_per_token` is above 0. Throws InputError.
Tokens parse_capacity(std::string_view typed, std::int64_t bytes_per_token);

// Keys that the file lacks keep their values in `base`. A `bytes_per_token` above 0 overrides the
// file's, also for its sizes. Throws InputError naming the line.
EngineProfile read_engine_profile(const Path& path, EngineProfile base = {},
                                  std::int64_t bytes_per_token = 0);

std::string to_yaml(const EngineProfile& profile);

// Throws InputError if no engine could run with these values.
void check_engine_profile(const EngineProfile& profile);

}  // namespace reprise
