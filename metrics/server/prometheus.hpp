// Prometheus's text format.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

// A histogram or summary is kept as two series, its count and its sum.
enum class SeriesKind : std::uint8_t { counter, gauge, count, sum };
inline constexpr std::array<std::string_view, 4> kSeriesKindNames{"counter", "gauge", "count",
                                                                  "sum"};

struct Series {
  std::string name;  // Without _total, _count or _sum.
  std::map<std::string, std::string> labels;
  SeriesKind kind = SeriesKind::gauge;
  auto operator<=>(const Series&) const = default;
};

struct SeriesValue {
  Series series;
  double value = 0;  // May be NaN or infinite.
};

// Leaves out buckets, quantiles, _created series and lines that are not of the format.
std::vector<SeriesValue> parse_prometheus(std::string_view text);

}  // namespace reprise
