#include "replay/schedule/start_point.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/sha256.hpp"

namespace reprise {
namespace {

// One of the two hash streams of NumPy's SeedSequence.
struct SeedHash {
  std::uint32_t state;
  std::uint32_t multiplier;

  std::uint32_t operator()(std::uint32_t word) {
    word ^= state;
    state *= multiplier;
    word *= state;
    return word ^ (word >> 16);
  }
};

std::array<std::uint64_t, 4> seed_sequence(std::uint64_t seed) {
  std::array<std::uint32_t, 4> pool{static_cast<std::uint32_t>(seed),
                                    static_cast<std::uint32_t>(seed >> 32), 0, 0};
  SeedHash in{0x43b0d7e5, 0x931e8875};
  for (auto& word : pool) word = in(word);
  for (std::size_t from = 0; from < pool.size(); ++from) {
    for (std::size_t to = 0; to < pool.size(); ++to) {
      if (from == to) continue;
      const std::uint32_t mixed = 0xca01f9ddU * pool[to] - 0x4973f715U * in(pool[from]);
      pool[to] = mixed ^ (mixed >> 16);
    }
  }
  SeedHash out{0x8b51f9dd, 0x58f38ded};
  std::array<std::uint64_t, 4> words{};
  for (std::size_t half = 0; half < 8; ++half) {
    words[half / 2] |= std::uint64_t{out(pool[half % 4])} << (half % 2 * 32);
  }
  return words;
}

std::uint64_t first_of_pcg64(const std::array<std::uint64_t, 4>& seed) {
  const auto wide = [](std::uint64_t high, std::uint64_t low) {
    return static_cast<__uint128_t>(high) << 64 | low;
  };
  const __uint128_t multiplier = wide(0x2360ed051fc65da4, 0x4385df649fccf645);
  const __uint128_t increment = wide(seed[2], seed[3]) << 1 | 1;
  __uint128_t state = increment + wide(seed[0], seed[1]);
  // One step ends the seeding, and one precedes each output.
  for (int step = 0; step < 2; ++step) state = state * multiplier + increment;
  return std::rotr(static_cast<std::uint64_t>(state >> 64 ^ state), static_cast<int>(state >> 122));
}

}  // namespace

double start_draw(std::uint64_t seed, std::string_view trace_id, std::size_t lane) {
  const auto digest = sha256(fmt::format("{}:{}:{}", seed, trace_id, lane));
  std::uint64_t key = 0;
  for (std::size_t i = 0; i < 8; ++i) key = key << 8 | digest[i];
  return static_cast<double>(first_of_pcg64(seed_sequence(key)) >> 11) * 0x1p-53;
}

Duration start_point(const Plan& plan, StartRange range, double draw) {
  Duration first = Duration::max();
  Duration last = Duration::min();
  for (const Conversation& conversation : plan.conversations) {
    for (const Turn& turn : conversation.turns) {
      first = std::min(first, turn.start);
      last = std::max(last, turn.start);
    }
  }
  const double share = range.min + draw * (range.max - range.min);
  return std::min(last, first + from_seconds(share * to_seconds(last - first)));
}

}  // namespace reprise
