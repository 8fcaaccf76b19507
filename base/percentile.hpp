#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace reprise {

// Linear interpolation at index q(n-1), for q in [0, 1]. `sorted` must not be empty.
inline double percentile(std::span<const double> sorted, double q) {
  const double rank = q * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  const std::size_t above = std::min(below + 1, sorted.size() - 1);
  return sorted[below] + (sorted[above] - sorted[below]) * (rank - static_cast<double>(below));
}

}  // namespace reprise
