#include "base/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/percentile.hpp"

namespace reprise {

double Distribution::p(int percent) const {
  const auto* const at = std::find(kPercentiles.begin(), kPercentiles.end(), percent);
  return percentiles.at(static_cast<std::size_t>(at - kPercentiles.begin()));
}

Distribution describe(std::span<const double> sorted) {
  Distribution result{.count = std::ssize(sorted),
                      .sum = std::accumulate(sorted.begin(), sorted.end(), 0.0),
                      .min = sorted.front(),
                      .max = sorted.back()};
  const double mean = result.mean();
  double squares = 0;
  for (const double value : sorted) squares += (value - mean) * (value - mean);
  result.deviation = std::sqrt(squares / static_cast<double>(result.count));
  for (std::size_t i = 0; i < kPercentiles.size(); ++i) {
    result.percentiles[i] = percentile(sorted, kPercentiles[i] / 100.0);
  }
  return result;
}

void GapPool::add(std::span<const std::uint32_t> gaps_us) {
  constexpr std::uint32_t kCountedBelow = 1'000'000;
  for (const std::uint32_t gap : gaps_us) {
    if (gap >= kCountedBelow) {
      long_gaps_.push_back(gap);
      continue;
    }
    if (gap >= counts_.size()) counts_.resize(gap + 1);
    ++counts_[gap];
  }
}

std::optional<Distribution> GapPool::describe_ms() {
  std::sort(long_gaps_.begin(), long_gaps_.end());
  const auto ascending = [this](const auto& visit) {
    for (std::size_t gap = 0; gap < counts_.size(); ++gap) {
      if (counts_[gap] > 0) visit(static_cast<double>(gap) / 1000, counts_[gap]);
    }
    for (const std::uint32_t gap : long_gaps_) visit(gap / 1000.0, std::int64_t{1});
  };

  Distribution result;
  ascending([&](double ms, std::int64_t count) {
    if (result.count == 0) result.min = ms;
    result.max = ms;
    result.count += count;
    result.sum += ms * static_cast<double>(count);
  });
  if (result.count == 0) return std::nullopt;

  double squares = 0;
  double previous = result.min;
  std::int64_t seen = 0;
  std::size_t next = 0;
  ascending([&](double ms, std::int64_t count) {
    squares += (ms - result.mean()) * (ms - result.mean()) * static_cast<double>(count);
    for (; next < kPercentiles.size(); ++next) {
      const double rank = kPercentiles[next] / 100.0 * static_cast<double>(result.count - 1);
      if (rank > static_cast<double>(seen + count - 1)) break;
      // A rank below this value's first lies between it and the previous value.
      const double short_by = std::max(0.0, static_cast<double>(seen) - rank);
      result.percentiles[next] = ms - (ms - previous) * short_by;
    }
    seen += count;
    previous = ms;
  });
  result.deviation = std::sqrt(squares / static_cast<double>(result.count));
  return result;
}

}  // namespace reprise
