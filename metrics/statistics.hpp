// The shapes that figures take.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace reprise {

// A 95% interval.
struct Interval {
  double low = 0;
  double high = 0;
};

struct Figure {
  std::optional<double> value;       // Absent means unknown, never 0.
  std::optional<Interval> interval;  // Absent with too few samples.
};

inline constexpr std::array<int, 9> kPercentiles{1, 5, 10, 25, 50, 75, 90, 95, 99};

// Of at least one sample.
struct Distribution {
  std::int64_t count = 0;
  double sum = 0;
  double min = 0;
  double max = 0;
  double deviation = 0;  // Standard deviation, dividing by `count`.
  std::array<double, kPercentiles.size()> percentiles{};

  double mean() const { return sum / static_cast<double>(count); }
  // `percent` is one of kPercentiles.
  double p(int percent) const;
};

}  // namespace reprise
