// Prometheus series over a window, and the queries by which an engine's figures follow from them.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engines/figures.hpp"

namespace reprise {

// A histogram or summary is kept as two series, its count and its sum.
enum class SeriesKind : std::uint8_t { counter, gauge, count, sum };

struct Series {
  // Empty if it has none.
  std::string label(const std::string& key) const {
    const auto found = labels.find(key);
    return found == labels.end() ? "" : found->second;
  }

  std::string name;  // Without _total, _count or _sum.
  std::map<std::string, std::string> labels;
  SeriesKind kind = SeriesKind::gauge;
  auto operator<=>(const Series&) const = default;
};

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

enum class WorkerRole : std::uint8_t { both, prefill, decode };
WorkerRole role_named(std::string_view word);

struct SeriesHistory {
  std::string url;
  Series series;
  Tally whole;
  std::vector<Tally> slices;
  WorkerRole role = WorkerRole::both;
};

struct SeriesNaming {
  // What follows the prefix and its ':' or '_', which exporters swap. Empty for another's series.
  std::string_view own_name(std::string_view name) const;

  std::vector<std::string> prefixes;
  std::vector<std::string> rank_labels;  // Series that differ only in these are copies.
  std::string total_label;               // A gauge in which it is empty is the total of the others.
  std::string process_gauge;             // One whose labels are unique to the process.
};

std::optional<double> divided(std::optional<double> part, std::optional<double> whole);

// The series of one engine, by own name, without copies. They must outlive it. Cheap to copy.
class EngineSeries {
 public:
  EngineSeries(const std::vector<SeriesHistory>& all, const SeriesNaming& naming);

  bool empty() const { return by_name_->empty(); }
  EngineSeries in_slice(std::size_t slice) const;
  EngineSeries only(WorkerRole role) const;
  // A decode worker is handed its prompts, so its hits say nothing of the cache.
  EngineSeries prefilling() const;

  // Of a counter, or of a histogram's sum, over all series or those that have the label's value.
  std::optional<double> growth(std::string_view name, const char* label = nullptr,
                               std::string_view value = {}) const;
  // Of a gauge, leaving out the slices in which it was below `least`, as it is on an idle worker.
  std::optional<double> mean(std::string_view name, double least = 0) const;
  // Of gauges, summed.
  std::optional<GaugeRange> total(const std::vector<std::string_view>& names) const;
  // The share in use on the fullest worker. Some builds report it in percent.
  std::optional<GaugeRange> usage(std::string_view name) const;

  // How many values a label of the gauge has.
  std::size_t distinct(std::string_view name, const char* label) const;
  // How many workers have a gauge with values.
  std::size_t workers() const;

 private:
  template <class Visit>
  void each(std::string_view name, bool gauge, std::optional<std::size_t> slice,
            const Visit& visit) const;
  std::optional<GaugeRange> range(const std::vector<std::string_view>& names, bool summed) const;

  std::shared_ptr<const std::map<std::string_view, std::vector<const SeriesHistory*>>> by_name_;
  std::optional<std::size_t> slice_;
  std::size_t first_slice_ = 0;
  std::size_t end_slice_ = 0;
  std::optional<WorkerRole> only_;
  bool without_decode_ = false;
};

}  // namespace reprise
