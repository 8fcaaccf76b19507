// Tokens, blocks and time. All are integers, and mixing them up yields a plausible wrong report.
#pragma once

#include <chrono>
#include <cmath>
#include <compare>
#include <cstdint>

namespace reprise {

template <class Unit>
struct Count {
  std::int64_t n = 0;
  auto operator<=>(const Count&) const = default;
  constexpr Count operator+(Count other) const { return {n + other.n}; }
  constexpr Count operator-(Count other) const { return {n - other.n}; }
  constexpr Count& operator+=(Count other) { return *this = *this + other; }
  constexpr Count& operator-=(Count other) { return *this = *this - other; }
};
using Tokens = Count<struct TokenUnit>;
using Blocks = Count<struct BlockUnit>;

inline constexpr Tokens kDefaultBlockSize{64};

// Rounds down: a prefix cache cannot reuse a partial block.
constexpr Blocks whole_blocks(Tokens t, Tokens block_size) { return {t.n / block_size.n}; }
constexpr Blocks covering_blocks(Tokens t, Tokens block_size) {
  return {(t.n + block_size.n - 1) / block_size.n};
}
constexpr Tokens tokens_in(Blocks b, Tokens block_size) { return {b.n * block_size.n}; }

// Time since the run began, real or virtual. It has no now(), on purpose.
struct RunClock {};
using Duration = std::chrono::nanoseconds;
using Time = std::chrono::time_point<RunClock, Duration>;

inline Duration from_seconds(double seconds) { return Duration{std::llround(seconds * 1e9)}; }
constexpr double to_seconds(Duration d) { return static_cast<double>(d.count()) / 1e9; }
constexpr double to_ms(Duration d) { return static_cast<double>(d.count()) / 1e6; }

}  // namespace reprise
