// A metrics URL need not be one process: it may restart, or a balancer may stand behind it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace reprise {

class ProcessWatch {
 public:
  enum class Change : std::uint8_t {
    none,
    restarted,  // It was down, and its counters began again at 0.
    replaced,   // Another process answered at once, so what grew in between is unknown.
  };

  // `counters` are the same series at each scrape. `started` is process_start_time_seconds.
  Change add_scrape(const std::vector<std::optional<double>>& counters,
                    std::optional<double> started);
  void add_failure() { down_ = true; }

  // Whether several processes took turns to answer.
  bool saw_replicas() const;

 private:
  struct Counter {
    std::optional<double> last;
    bool present = false;
    double largest_rise = 0;
    double largest_fall = 0;  // Without an outage before it.
  };

  std::vector<Counter> counters_;
  std::optional<double> started_;
  bool down_ = false;
  int falls_ = 0;
  int swaps_ = 0;  // Scrapes with another start time, or with some series in the place of others.
};

}  // namespace reprise
