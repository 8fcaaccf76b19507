// What the server's own counters say of the profiling window.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace reprise {

struct GaugeRange {
  double mean = 0;
  double max = 0;
};

// One step of the run's time series. Shares are 0 to 1.
struct ServerSlice {
  Time end;
  std::optional<double> kv_use;
  std::optional<double> running;
  std::optional<double> waiting;
  std::optional<double> cache_hit;
};

// Shares are 0 to 1. What the server does not report is absent.
struct ServerSummary {
  std::string engine;  // Empty: no known engine was scraped.
  std::optional<double> cache_hit;
  std::map<std::string, double> cache_hit_by_tier;  // "gpu", "cpu", "storage", "peer", "external".
  std::optional<GaugeRange> kv_use;                 // Of the fullest worker.
  std::optional<GaugeRange> host_kv_use;
  std::optional<GaugeRange> running;  // Requests, summed over workers.
  std::optional<GaugeRange> waiting;
  std::optional<double> preemptions;
  std::optional<double> acceptance_length;  // Tokens per verification step.
  std::optional<double> acceptance_rate;    // Of draft tokens.
  std::vector<ServerSlice> slices;
  std::vector<std::string> notes;
};

}  // namespace reprise
