// Seeded randomness. <random>'s distributions differ between standard libraries; these do not.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

namespace reprise {

// A bijective scramble (the SplitMix64 finaliser).
constexpr std::uint64_t mix(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

inline constexpr std::uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;

// Combines two keys; the order matters.
constexpr std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
  return mix(mix(a + kGoldenGamma) + b);
}

class Random {
 public:
  explicit constexpr Random(std::uint64_t seed) : state_{mix(seed)} {}

  constexpr std::uint64_t next() { return mix(state_ += kGoldenGamma); }
  // In [0, n).
  constexpr std::uint64_t below(std::uint64_t n) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(next()) * n) >> 64);
  }
  // In [0, 1).
  constexpr double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  constexpr bool chance(double p) { return uniform() < p; }
  double exponential(double mean) { return -mean * std::log1p(-uniform()); }
  double normal() {
    const double radius = std::sqrt(exponential(2));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  std::uint64_t state_;
};

}  // namespace reprise
