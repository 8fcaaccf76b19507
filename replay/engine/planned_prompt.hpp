// The block keys of a planned turn, without making its text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/units.hpp"
#include "replay/engine/block_keys.hpp"
#include "replay/engine/engine_profile.hpp"
#include "traces/plan.hpp"

namespace reprise {

// Typical of "[rid:H]\n\n"; the exact count depends on the digits and the tokenizer.
inline constexpr Tokens kMarkerTokens{10};

struct PlannedPrompt {
  BlockKeys keys;
  Tokens length;
};

// As it was recorded: by block ids alone. Prompts of different `space` share nothing.
// A last, partial block has a key only if the trace hashed it.
PlannedPrompt recorded_prompt(const Plan& plan, TurnRef turn, std::uint64_t space,
                              Tokens block_size);

// As a replay sends it: in messages under the engine's chat template, with the cache-bust marker of
// `cache_scope`, if any, before the first user message. Different `model`s share nothing.
PlannedPrompt replayed_prompt(const Plan& plan, TurnRef turn,
                              std::optional<std::uint64_t> cache_scope, const EngineProfile& engine,
                              std::size_t model = 0);

}  // namespace reprise
