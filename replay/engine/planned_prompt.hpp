// The block keys of a planned turn, without making its text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/units.hpp"
#include "replay/engine/block_keys.hpp"
#include "traces/plan.hpp"

namespace reprise {

// The simulated engine's chat template: so many tokens before each message and before the answer.
inline constexpr Tokens kMessageHeader{2};

struct PlannedPrompt {
  BlockKeys keys;
  Tokens length;
};

// As it was recorded: by block ids alone. Prompts of different `space` share nothing.
// A last, partial block has a key only if the trace hashed it.
PlannedPrompt recorded_prompt(const Plan& plan, TurnRef turn, std::uint64_t space,
                              Tokens block_size);

// As a replay sends it: in messages under the chat template, with the cache-bust marker of
// `cache_scope`, if any, before the first user message. Different `model`s share nothing.
PlannedPrompt replayed_prompt(const Plan& plan, TurnRef turn,
                              std::optional<std::uint64_t> cache_scope, Tokens block_size,
                              std::size_t model = 0);

}  // namespace reprise
