// server_metrics_export.json and .csv, in AIPerf's layout. The JSON can be large, so it is written
// a series at a time.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <map>
#include <tuple>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "metrics/server/history.hpp"
#include "metrics/server/sample_log.hpp"

namespace reprise {
namespace {

// A counter or a gauge, or the sum of a histogram with its count.
struct ExportedSeries {
  const SeriesHistory* values = nullptr;
  const SeriesHistory* counts = nullptr;
};
using ExportedFamilies = std::map<std::string, std::vector<ExportedSeries>>;
using NamedStats = std::vector<std::pair<const char*, double>>;

const char* exported_type(const ExportedSeries& one) {
  if (one.counts != nullptr) return "histogram";
  return one.values->series.kind == SeriesKind::counter ? "counter" : "gauge";
}

ExportedFamilies group_families(const ServerHistory& history) {
  const auto key = [](const SeriesHistory& one) {
    return std::tuple{one.url, one.series.name, one.series.labels};
  };
  std::map<decltype(key({})), const SeriesHistory*> counts;
  for (const SeriesHistory& one : history.series) {
    if (one.series.kind == SeriesKind::count) counts[key(one)] = &one;
  }
  // A name has one type. Should a counter, without its _total, take another's name, it wins.
  ExportedFamilies families;
  for (const SeriesKind kind : {SeriesKind::counter, SeriesKind::gauge, SeriesKind::sum}) {
    for (const SeriesHistory& one : history.series) {
      if (one.series.kind != kind || one.whole.count == 0) continue;
      const SeriesHistory* count = kind == SeriesKind::sum ? counts[key(one)] : nullptr;
      if (kind == SeriesKind::sum && count == nullptr) continue;
      auto& family = families[one.series.name];
      if (family.empty() || family[0].values->series.kind == kind) family.push_back({&one, count});
    }
  }
  return families;
}

// Of one slice, or of the whole window.
NamedStats stats_of(const ExportedSeries& one, std::optional<std::size_t> slice, Duration span) {
  const auto pick = [&](const SeriesHistory* of) { return slice ? of->slices[*slice] : of->whole; };
  const Tally tally = pick(one.values);
  NamedStats stats;
  if (one.counts != nullptr) {
    const double count = pick(one.counts).sum;
    stats = {{"count", count}, {"sum", tally.sum}, {"avg", tally.sum / count}};
  } else if (one.values->series.kind == SeriesKind::counter) {
    stats = {{"total", tally.sum}, {"rate", tally.sum / to_seconds(span)}};
  } else {
    stats = {{"avg", tally.mean()}, {"min", tally.min}, {"max", tally.max}};
  }
  std::erase_if(stats, [](const auto& stat) { return !std::isfinite(stat.second); });
  return stats;
}

std::string stats_members(const NamedStats& stats) {
  std::string text;
  for (const auto& [name, value] : stats) {
    text += fmt::format("{}\"{}\":{}", text.empty() ? "" : ",", name, value);
  }
  return text;
}

std::string series_json(const ExportedSeries& one, const ServerHistory& history, Duration epoch) {
  std::vector<std::string> slices;
  for (std::size_t i = 0; i < history.slices; ++i) {
    if (one.values->slices[i].count == 0) continue;
    const Time start = history.slice_start(i);
    const Time end = history.slice_start(i + 1);
    const NamedStats stats = stats_of(one, i, end - start);
    if (stats.empty()) continue;
    slices.push_back(fmt::format(R"({{"start_ns":{},"end_ns":{},{}}})",
                                 (start + epoch).time_since_epoch().count(),
                                 (end + epoch).time_since_epoch().count(), stats_members(stats)));
  }
  return fmt::format(R"({{"endpoint_url":{},"labels":{},"stats":{{{}}},"timeslices":[{}]}})",
                     json_string(one.values->url), to_text(one.values->series.labels),
                     stats_members(stats_of(one, std::nullopt, history.end - history.start)),
                     fmt::join(slices, ","));
}

// InferenceX's scripts stop at metrics among which they find none of an engine that they know.
bool inferencex_knows(const ExportedFamilies& families) {
  return std::ranges::any_of(families, [](const auto& family) {
    return std::ranges::any_of(
        std::array{"dynamo_", "atom:", "atom_", "sglang:", "vllm:"},
        [&](const char* prefix) { return family.first.starts_with(prefix); });
  });
}

// InferenceX's plots count time from the least first_update_ns, and are empty without one.
Json endpoints_summary(const ServerHistory& history, Duration epoch) {
  const auto ns = [&](Time time) { return (time + epoch).time_since_epoch().count(); };
  Json urls = Json::array();
  Json info = Json::object();
  for (const auto& [url, span] : history.endpoints) {
    urls.push_back(url);
    info[url] = {{"total_fetches", span.count},
                 {"first_fetch_ns", ns(span.first)},
                 {"last_fetch_ns", ns(span.last)},
                 {"first_update_ns", ns(std::min(span.first, history.start))},
                 {"last_update_ns", ns(span.last)}};
  }
  return {{"endpoints_successful", urls}, {"endpoint_info", info}};
}

void write_export_json(const Path& path, const ExportedFamilies& families,
                       const ServerHistory& history, const RunInfo& run) {
  LineFile file{path};
  const auto write = [&](const std::string& text) {
    const std::string problem = file.append(text);
    if (problem.empty()) return;
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
    throw RunError{problem, "Make room, then run `reprise report` on the folder."};
  };
  write(fmt::format(
      "{{\"benchmark_id\":{},\"slice_seconds\":{},\"summary\":{},{}:{{", json_string(run.salt),
      to_seconds(history.step), to_text(endpoints_summary(history, Duration{run.epoch_ns})),
      inferencex_knows(families) ? R"("metrics")" : R"("metrics":{},"other_metrics")"));
  for (const auto& [name, members] : families) {
    write(fmt::format("{}\n{}:{{\"type\":\"{}\",\"series\":[",
                      name == families.begin()->first ? "" : ",", json_string(name),
                      exported_type(members[0])));
    for (const ExportedSeries& one : members) {
      write((&one == members.data() ? "\n" : ",\n") +
            series_json(one, history, Duration{run.epoch_ns}));
    }
    write("]}");
  }
  write("}}\n");
}

std::string export_csv(const ExportedFamilies& families, const ServerHistory& history) {
  constexpr std::array<std::string_view, 7> kColumns{"total", "rate",  "avg", "min",
                                                     "max",   "count", "sum"};
  std::string csv = fmt::format("Endpoint,Type,Metric,Labels,{}\n", fmt::join(kColumns, ","));
  for (const auto& [name, members] : families) {
    for (const ExportedSeries& one : members) {
      csv += fmt::format("{},{},{},{}", csv_cell(one.values->url), exported_type(one),
                         csv_cell(name), csv_cell(to_text(one.values->series.labels)));
      const NamedStats stats = stats_of(one, std::nullopt, history.end - history.start);
      for (const std::string_view column : kColumns) {
        const auto stat = std::ranges::find(stats, column, &NamedStats::value_type::first);
        csv += stat == stats.end() ? "," : fmt::format(",{}", stat->second);
      }
      csv += '\n';
    }
  }
  return csv;
}

}  // namespace

void export_server_metrics(const Path& folder, const RunInfo& run) {
  const ServerHistory history = read_server_history(folder, run);
  if (history.slices == 0) return;
  const ExportedFamilies families = group_families(history);
  write_export_json(folder / "server_metrics_export.json", families, history, run);
  write_file(folder / "server_metrics_export.csv", export_csv(families, history));
}

}  // namespace reprise
