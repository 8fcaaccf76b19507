#include "metrics/server/sample_log.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <utility>

#include "base/json.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostSeries = 50'000;

std::string series_line(std::size_t id, const std::string& url, const Series& series) {
  return to_text({{"series", id},
                  {"url", url},
                  {"name", series.name},
                  {"kind", kSeriesKindNames[static_cast<std::size_t>(series.kind)]},
                  {"labels", series.labels}}) +
         '\n';
}

std::string note_line(const std::string& text) { return to_text({{"note", text}}) + '\n'; }

}  // namespace

void SampleLog::add_scrape(const std::string& url, Time time,
                           const std::vector<SeriesValue>& values) {
  const std::lock_guard lock{mutex_};
  failing_.erase(url);
  auto& [known, order] = endpoints_[url];
  const std::size_t first_new = series_count_;
  std::string lines;
  order.resize(values.size(), known.end());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto& [series, value] = values[i];
    Known::iterator& found = order[i];
    if (found == known.end() || found->first != series) found = known.find(series);
    if (found == known.end() && series_count_ < kMostSeries) {
      lines += series_line(series_count_, url, series);
      found = known.emplace(series, Logged{series_count_++}).first;
    }
    if (found != known.end()) {
      if (std::isfinite(value)) found->second.next = value;
    } else if (!full_) {
      full_ = true;
      lines += note_line(fmt::format("Only the first {} series are kept.", kMostSeries));
    }
  }

  std::vector<std::string> changes;
  for (auto& [series, logged] : known) {
    const std::optional<double> value = std::exchange(logged.next, std::nullopt);
    if (value == logged.value && logged.id < first_new) continue;
    logged.value = value;
    changes.push_back(value ? fmt::format("[{},{}]", logged.id, *value)
                            : fmt::format("[{},null]", logged.id));
  }
  append(lines + fmt::format("{{\"ns\":{},\"url\":{},\"values\":[{}]}}\n",
                             time.time_since_epoch().count(), json_string(url),
                             fmt::join(changes, ",")));
}

void SampleLog::add_failure(const std::string& url, Time time, const std::string& error) {
  const std::lock_guard lock{mutex_};
  failing_.insert(url);
  append(to_text({{"ns", time.time_since_epoch().count()}, {"url", url}, {"error", error}}) + '\n');
}

void SampleLog::add_note(const std::string& text) {
  const std::lock_guard lock{mutex_};
  append(note_line(text));
}

std::vector<SeriesHistory> SampleLog::gauges() const {
  const std::lock_guard lock{mutex_};
  std::vector<SeriesHistory> out;
  for (const auto& [url, endpoint] : endpoints_) {
    for (const auto& [series, logged] : endpoint.known) {
      if (series.kind != SeriesKind::gauge || !logged.value || failing_.contains(url)) continue;
      Tally latest;
      latest.add(*logged.value);
      out.push_back({url, series, latest, {latest}});
    }
  }
  return out;
}

// A line builds on those before it, so none may follow one that was lost.
void SampleLog::append(const std::string& lines) {
  failed_ = failed_ || !file_.append(lines).empty();
}

}  // namespace reprise
