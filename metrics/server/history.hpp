// What each of a server's series did from the start of profiling to the end of the drain.
#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "metrics/records/run_info.hpp"
#include "metrics/server/prometheus.hpp"
#include "metrics/server/server_summary.hpp"

namespace reprise {

// Of a gauge's values, or of the steps by which any other series grew.
struct Tally {
  void add(double value) {
    ++count;
    sum += value;
    min = std::min(min, value);
    max = std::max(max, value);
  }
  double mean() const { return sum / static_cast<double>(count); }

  std::int64_t count = 0;  // 0: nothing is known.
  double sum = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();
};

struct SeriesHistory {
  std::string url;
  Series series;
  Tally whole;
  std::vector<Tally> slices;
};

struct ServerHistory {
  Time slice_start(std::size_t slice) const {
    return std::min(start + step * static_cast<std::int64_t>(slice), end);
  }

  Time start;
  Time end;
  Duration step{};  // The run's, or a multiple of it where the slices would be too many.
  std::size_t slices = 0;
  std::vector<SeriesHistory> series;
  std::vector<std::string> notes;
};

// Empty if the run scraped nothing. Throws InputError if the file of samples is damaged.
ServerHistory read_server_history(const Path& folder, const RunInfo& run);

// Reads the series by the names of the engine that they come from.
ServerSummary summarize_server(const ServerHistory& history);

// Writes server_metrics_export.json and .csv, if the run scraped. Throws RunError.
void export_server_metrics(const Path& folder, const RunInfo& run);

}  // namespace reprise
