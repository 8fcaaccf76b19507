#include "replay/engine/engine_profile.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "base/yaml_tree.hpp"
#include "replay/engine/routers/router.hpp"

namespace reprise {
namespace {

using P = EngineProfile;
constexpr ProfileField kProfileFields[] = {
    {"bytes_per_token", &P::bytes_per_token, "KV bytes of a token, for sizes like 80GB", true},
    {"kv_capacity", &P::kv_capacity, "Tokens of KV memory on the GPUs"},
    {"cpu_capacity", &P::cpu_capacity, "Tokens in the CPU tier; 0 for none"},
    {"draft_length", &P::draft_length, "Tokens drafted per step; 0 for no speculation"},
    {"acceptance_length", &P::acceptance_length, "Mean tokens per step, 1 to draft length + 1"},
    {"max_model_len", &P::max_model_len, "Context limit, prompt and output together"},
    {"workers", &P::workers, "Replicas, each with these sizes", true},
    {"routing", &P::routing, "round-robin, sticky, prefix, least-loaded or kv", true},
    {"prefill_workers", &P::prefill_workers, "Further workers that only prefill", true},
    {"kv_slots", &P::kv_slots, "Whole conversations kept, as in llama.cpp; 0 for blocks", true},
    {"block_size", &P::block_size, "Tokens per cache block"},
    {"max_num_seqs", &P::max_num_seqs, "Most requests running at once"},
    {"max_num_batched_tokens", &P::max_num_batched_tokens, "Most tokens computed per step"},
    {"step_ms", &P::step_ms, "Fixed cost of a step"},
    {"prefill_us_per_token", &P::prefill_us_per_token, "Cost of an uncached prompt token"},
    {"prefill_ns_per_pair", &P::prefill_ns_per_pair, "Its added cost per token before it"},
    {"decode_us_per_token", &P::decode_us_per_token, "Cost of a decoded or verified token"},
    {"decode_ns_per_pair", &P::decode_ns_per_pair, "Cost per context token of a decoding request"},
    {"draft_ms_per_token", &P::draft_ms_per_token, "Cost per step of each draft position"},
    {"request_ms", &P::request_ms, "Delay before a request is queued"},
    {"request_us_per_token", &P::request_us_per_token, "Its added delay per prompt token"},
    {"cpu_us_per_token", &P::cpu_us_per_token, "Time to load a token from the CPU tier"},
    {"step_jitter", &P::step_jitter, "Noise on each step's time, as a share of it", true},
    {"jitter_seed", &P::jitter_seed, "Draws other noise for the same workload", true},
    {"batch_ms", &P::batch_ms, "Cost per square root of a step's decoded tokens", true},
    {"prefill_ms", &P::prefill_ms, "Added fixed cost of a step that prefills", true},
    {"mixed_ms", &P::mixed_ms, "Its further cost if that step decodes too", true},
    {"frontend_threads", &P::frontend_threads, "Requests taken in at once; 0 for no limit", true},
    {"long_prefill_token_threshold", &P::long_prefill_token_threshold,
     "Most tokens of one prompt per step; 0 for no limit", true},
    {"async_scheduling", &P::async_scheduling, "1: a step is planned while the one before it runs",
     true},
    {"template_tokens", &P::template_tokens, "What the chat template puts before every prompt",
     true},
    {"message_tokens", &P::message_tokens, "What it puts before each message and the reply", true},
    {"session_affinity_s", &P::session_affinity_s,
     "An idle conversation stays on its worker this long", true},
    {"data_parallel_size", &P::data_parallel_size, "Workers that step together", true},
    {"transfer_ms", &P::transfer_ms, "Fixed time to move KV from a prefill worker", true},
    {"transfer_us_per_token", &P::transfer_us_per_token, "Its added time per token", true},
    {"decode_reports_hits", &P::decode_reports_hits,
     "1: replies count the decode worker's hits, not the prefill worker's", true},
    {"sliding_window", &P::sliding_window, "Tokens that windowed layers see; 0 for none", true},
    {"window_share", &P::window_share, "Those layers' share of a token's KV", true},
    {"state_size", &P::state_size, "One state of the recurrent layers, in tokens of KV", true},
    {"prefix_cache_retention_interval", &P::prefix_cache_retention_interval,
     "Tokens between kept windows or states; 0 for prompt ends", true},
    {"cpu_write_us_per_token", &P::cpu_write_us_per_token,
     "Time that writing a token to the CPU tier holds the engine", true},
    {"disk_capacity", &P::disk_capacity, "Tokens in the disk tier; 0 for none", true},
    {"disk_us_per_token", &P::disk_us_per_token, "Time to load a token from the disk tier", true},
    {"fitted_batch", &P::fitted_batch, "Most requests that decoded together in the fit", true},
    {"fitted_context", &P::fitted_context, "Longest prompt in the fit", true},
    {"fitted_miss", &P::fitted_miss, "Largest error that the fit's own check warned of", true},
    {"estimate_error", &P::estimate_error, "Mean error, if the costs are an estimate", true},
};

// These keep every product of a cost and a size within a Duration.
constexpr double kLargestCost = 1e5;
constexpr Tokens kLongestContext{100'000'000};
constexpr std::int64_t kLongestDraft = 64;
constexpr std::int64_t kMostWorkers = 4096;
constexpr std::int64_t kMostSlots = 1024;

void require_profile_key(const Where& at, const std::string& key) {
  std::string names;
  for (const ProfileField& field : kProfileFields) {
    if (field.name == key) return;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", field.name);
  }
  throw InputError{at, fmt::format("\"{}\" is not a key of an engine profile", printable(key, 80)),
                   "The keys are " + names + "."};
}

}  // namespace

Tokens EngineProfile::context_limit() const {
  if (kv_slots > 0) return std::min(max_model_len, Tokens{kv_capacity.n / kv_slots});
  // Windowed layers hold no more than their window and one step's tokens.
  const double full = full_attention_share();
  const double memory = static_cast<double>(kv_capacity.n) -
                        static_cast<double>(state_size.n) * static_cast<double>(2 + draft_length);
  const double windows = (1 - full) * (static_cast<double>(sliding_window.n) +
                                       static_cast<double>(max_num_batched_tokens.n));
  const double fits = std::clamp(std::max(memory, (memory - windows) / full), 0.0, 1e18);
  return std::min(
      max_model_len,
      tokens_in(whole_blocks({static_cast<std::int64_t>(fits)}, block_size), block_size));
}

double EngineProfile::full_attention_share() const {
  return sliding_window.n > 0 ? std::max(1 - window_share, 0.001) : 1;
}

std::string ProfileField::flag() const { return "--" + replaced(std::string{name}, "_", "-"); }

std::string ProfileField::get(const EngineProfile& profile) const {
  if (const auto* tokens = std::get_if<0>(&member)) return std::to_string((profile.**tokens).n);
  if (const auto* count = std::get_if<1>(&member)) return std::to_string(profile.**count);
  if (const auto* name = std::get_if<3>(&member)) return profile.**name;
  return fmt::format("{}", profile.*std::get<2>(member));
}

void ProfileField::set(EngineProfile& profile, std::string_view typed) const {
  if (const auto* number = std::get_if<2>(&member)) {
    profile.** number = parse_number(typed);
    if (profile.**number <= kLargestCost) return;
    throw InputError{fmt::format("{} is above the limit of {}", printable(typed), kLargestCost),
                     "The name gives the unit."};
  }
  if (const auto* router = std::get_if<3>(&member)) {
    profile.** router = find_router(typed).name;
  } else if (name.ends_with("capacity") || name == "state_size") {
    profile.*std::get<0>(member) = parse_capacity(typed, profile.bytes_per_token);
  } else if (name != "bytes_per_token" && is_in_bytes(typed)) {
    throw InputError{fmt::format("\"{}\" is in bytes", printable(typed)), "Give a count."};
  } else if (const auto* tokens = std::get_if<0>(&member)) {
    profile.** tokens = {parse_count(typed)};
  } else {
    profile.*std::get<1>(member) = parse_count(typed);
  }
}

std::span<const ProfileField> profile_fields() { return kProfileFields; }

Tokens parse_capacity(std::string_view typed, std::int64_t bytes_per_token) {
  const std::int64_t count = parse_count(typed);
  const std::string unit = lower_case(trimmed(typed));
  if (bytes_per_token > 0 && (unit.ends_with('g') || unit.ends_with('t'))) {
    throw InputError{printable(typed) + " may be bytes or tokens",
                     "Write bytes like 80GB, and tokens like 3000M."};
  }
  if (!is_in_bytes(typed)) return {count};
  if (bytes_per_token > 0) return {count / bytes_per_token};
  throw InputError{printable(typed) + " is in bytes, but the size of a token is not known",
                   "Add --model-config or --bytes-per-token, or give tokens, such as 3M."};
}

EngineProfile read_engine_profile(const Path& path, EngineProfile base,
                                  std::int64_t bytes_per_token) {
  const YamlValue tree = read_yaml_tree(path);
  for (const YamlValue& entry : tree.entries()) require_profile_key(entry.where, entry.key);
  for (const ProfileField& field : kProfileFields) {
    if (const YamlValue* entry = tree.find(std::string{field.name})) {
      entry->as([&](const std::string& typed) { field.set(base, typed); });
    }
    if (bytes_per_token > 0) base.bytes_per_token = bytes_per_token;
  }
  return base;
}

std::string to_yaml(const EngineProfile& profile) {
  std::string yaml;
  for (const ProfileField& field : kProfileFields) {
    if (!field.is_saved(profile)) continue;
    const std::string entry = fmt::format("{}: {}", field.name, field.get(profile));
    yaml += fmt::format("{:<34} # {}\n", entry, field.meaning);
  }
  return yaml;
}

void check_engine_profile(const EngineProfile& profile) {
  const auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw InputError{"the engine's " + rule, "Change the profile or the flag."};
  };
  require(profile.block_size.n >= 1, "block_size must be at least 1");
  require(profile.kv_capacity >= profile.block_size, "kv_capacity must hold at least one block");
  require(profile.max_model_len.n >= 2 && profile.max_model_len <= kLongestContext,
          "max_model_len must be from 2 to 100M");
  require(profile.template_tokens.n <= 100'000 && profile.message_tokens.n <= 100,
          "template_tokens must be at most 100k, and its message_tokens at most 100");
  require(profile.step_jitter <= 1, "step_jitter must be at most 1");
  require(profile.max_num_seqs >= 1, "max_num_seqs must be at least 1");
  require(profile.draft_length <= kLongestDraft, "draft_length must be at most 64");
  require(profile.max_num_batched_tokens.n > profile.draft_length,
          "max_num_batched_tokens must be above its draft_length");
  require(profile.acceptance_length >= 1 &&
              profile.acceptance_length <= static_cast<double>(profile.draft_length + 1),
          fmt::format("acceptance_length is {}, but must be from 1 to draft_length + 1 = {}",
                      profile.acceptance_length, profile.draft_length + 1));
  require(profile.workers >= 1 && profile.workers <= kMostWorkers &&
              profile.prefill_workers <= kMostWorkers,
          "workers must be from 1 to 4,096, and its prefill_workers at most 4,096");
  require(profile.data_parallel_size >= 1 && profile.workers % profile.data_parallel_size == 0,
          "workers must be a multiple of its data_parallel_size, since each rank is a worker");
  require(profile.decode_reports_hits <= 1, "decode_reports_hits must be 0 or 1");
  require(profile.kv_slots <= kMostSlots, "kv_slots must be at most 1,024");
  require(profile.window_share <= 1, "window_share must be at most 1");
  require(profile.context_limit().n >= 2 || profile.kv_capacity.n < 2,
          "kv_capacity must leave room for a request, given its kv_slots and state_size");
  find_router(profile.routing);
}

}  // namespace reprise
