// What the engine's work costs. It is linear in the profile, which is what lets runs calibrate it.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/units.hpp"
#include "replay/engine/engine_profile.hpp"

namespace reprise {

// The work of one step, or of many. A pair is a token and one earlier token that it attends to.
struct Work {
  double steps = 0;
  double prefill_tokens = 0;
  double prefill_pairs = 0;
  double decode_tokens = 0;
  double decode_pairs = 0;
  double draft_positions = 0;
  double requests = 0;
  double request_tokens = 0;
  double batch_roots = 0;  // For each step, the square root of its decode_tokens.
  double prefill_steps = 0;
  double mixed_steps = 0;  // Those of them that decode too.

  void add_prefill(Tokens context, Tokens count) {
    const auto n = static_cast<double>(count.n);
    prefill_tokens += n;
    prefill_pairs += n * (static_cast<double>(context.n) + n / 2);
  }

  // What `batch` requests, with `context` tokens in all, add to one step by decoding.
  void add_decode(double batch, double context, std::int64_t draft_length) {
    if (batch <= 0) return;
    const double tokens = batch * static_cast<double>(draft_length + 1);
    decode_tokens += tokens;
    decode_pairs += context;
    draft_positions += static_cast<double>(draft_length);
    batch_roots += std::sqrt(tokens);
  }
};

struct CostTerm {
  double Work::*amount;
  double EngineProfile::*price;
  double unit_seconds;
};

inline constexpr CostTerm kCostTerms[] = {
    {&Work::steps, &EngineProfile::step_ms, 1e-3},
    {&Work::prefill_tokens, &EngineProfile::prefill_us_per_token, 1e-6},
    {&Work::prefill_pairs, &EngineProfile::prefill_ns_per_pair, 1e-9},
    {&Work::decode_tokens, &EngineProfile::decode_us_per_token, 1e-6},
    {&Work::decode_pairs, &EngineProfile::decode_ns_per_pair, 1e-9},
    {&Work::draft_positions, &EngineProfile::draft_ms_per_token, 1e-3},
    {&Work::requests, &EngineProfile::request_ms, 1e-3},
    {&Work::request_tokens, &EngineProfile::request_us_per_token, 1e-6},
    {&Work::batch_roots, &EngineProfile::batch_ms, 1e-3},
    {&Work::prefill_steps, &EngineProfile::prefill_ms, 1e-3},
    {&Work::mixed_steps, &EngineProfile::mixed_ms, 1e-3},
};

inline double seconds_of(const Work& work, const EngineProfile& profile) {
  double seconds = 0;
  for (const CostTerm& term : kCostTerms) {
    seconds += work.*term.amount * profile.*term.price * term.unit_seconds;
  }
  return seconds;
}

}  // namespace reprise
