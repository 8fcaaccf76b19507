// What each of a server's series did from the start of profiling to the end of the drain.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "metrics/records/run_info.hpp"
#include "metrics/server/prometheus.hpp"
#include "metrics/server/server_summary.hpp"

namespace reprise {

// The scrapes of one URL from which the window's figures come.
struct ScrapeSpan {
  Time first;
  Time last;
  std::int64_t count = 0;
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
  std::map<std::string, ScrapeSpan> endpoints;  // Those whose series count.
  std::vector<std::string> notes;
};

// Empty if the run scraped nothing. Throws InputError if the file of samples is damaged.
ServerHistory read_server_history(const Path& folder, const RunInfo& run);

// Reads the series by the names of the engine that they come from.
ServerSummary summarize_server(ServerHistory history);

// Writes server_metrics_export.json and .csv, if the run scraped. Throws RunError.
void export_server_metrics(const Path& folder, const RunInfo& run);

}  // namespace reprise
