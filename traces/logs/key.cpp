#include "traces/logs/key.hpp"

#include <xxhash.h>

namespace reprise::logs {

Key key_of(std::string_view bytes, Key seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace reprise::logs
