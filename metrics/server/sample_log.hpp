// server_metrics.jsonl: every scrape of a run, each holding only what changed.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "metrics/records/line_file.hpp"
#include "metrics/server/prometheus.hpp"

namespace reprise {

inline constexpr const char* kServerSamplesFile = "server_metrics.jsonl";

// Thread-safe. It stops at the first write that fails. No URL may hold a secret.
class SampleLog {
 public:
  // Throws RunError.
  explicit SampleLog(const Path& folder) : file_{folder / kServerSamplesFile} {}

  void add_scrape(const std::string& url, Time time, const std::vector<SeriesValue>& values);
  void add_failure(const std::string& url, Time time, const std::string& error);
  void add_note(const std::string& text);

  // Those of each URL's last scrape, unless it failed, each with one slice.
  std::vector<SeriesHistory> gauges() const;

 private:
  struct Logged {
    std::size_t id;
    std::optional<double> value;  // Absent if the series was missing or not finite.
    std::optional<double> next;   // In the scrape that is being added.
  };
  using Known = std::map<Series, Logged>;
  struct Endpoint {
    Known known;
    std::vector<Known::iterator> order;  // Of its last scrape, which the next is likely to repeat.
  };

  void append(const std::string& lines);

  mutable std::mutex mutex_;
  LineFile file_;
  bool failed_ = false;
  std::map<std::string, Endpoint> endpoints_;
  std::set<std::string> failing_;  // URLs.
  std::size_t series_count_ = 0;
  bool full_ = false;
};

}  // namespace reprise
