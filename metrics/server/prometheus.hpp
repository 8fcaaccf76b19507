// Prometheus's text format.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "engines/series.hpp"

namespace reprise {

inline constexpr std::array<std::string_view, 4> kSeriesKindNames{"counter", "gauge", "count",
                                                                  "sum"};

struct SeriesValue {
  Series series;
  double value = 0;  // May be NaN or infinite.
};

// Leaves out buckets, quantiles, _created series and lines that are not of the format.
std::vector<SeriesValue> parse_prometheus(std::string_view text);

}  // namespace reprise
