// Ids and texts are hashed as they are read, and only compared. No key reaches a trace.
#pragma once

#include <cstdint>
#include <string_view>

namespace reprise::logs {

using Key = std::uint64_t;
inline constexpr Key kNoKey = 0;

// A `seed` chains the key to what came before.
Key key_of(std::string_view bytes, Key seed = kNoKey);

}  // namespace reprise::logs
