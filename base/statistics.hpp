// The shapes that figures take.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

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

// `sorted` must not be empty.
Distribution describe(std::span<const double> sorted);

// Pools whole microseconds exactly. Those under a second are counted, so their number costs
// nothing.
class GapPool {
 public:
  void add(std::span<const std::uint32_t> gaps_us);
  std::optional<Distribution> describe_ms();

 private:
  std::vector<std::int64_t> counts_;  // By length.
  std::vector<std::uint32_t> long_gaps_;
};

// Absent unless `whole` is positive.
inline std::optional<double> ratio(double part, double whole) {
  return whole > 0 ? std::optional{part / whole} : std::nullopt;
}

}  // namespace reprise
