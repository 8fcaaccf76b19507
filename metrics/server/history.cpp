#include "metrics/server/history.hpp"

#include <fmt/core.h>

#include <bit>
#include <map>
#include <optional>
#include <set>

#include "base/random.hpp"
#include "base/text.hpp"
#include "engines/engine.hpp"
#include "metrics/records/json_lines.hpp"
#include "metrics/server/process_watch.hpp"
#include "metrics/server/sample_log.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;

// Of all series together: 32 MB here, and about 100 MB as JSON.
constexpr std::size_t kMostSlices = 1'000'000;

struct EndpointState {
  std::vector<std::size_t> series;
  // Counters grow from the scrape nearest to the window's start, to the first after its end.
  std::optional<Time> baseline;
  std::optional<Time> closing;
  Time previous;
  std::int64_t scrapes = 0;  // From the baseline on.
  std::int64_t failures = 0;
  std::string first_error;
  bool restarted = false;
  ProcessWatch process;
  // Of its engine's values late in the window, when no two workers' are alike any more.
  std::set<std::uint64_t> fingerprints;
};

constexpr std::string_view kStartTime = "process_start_time_seconds";

struct SeriesState {
  std::uint64_t key = 0;  // Equal at every URL. 0 if it says nothing of the process.
  bool seen = false;
  std::optional<double> now;
  std::optional<double> before;  // The last finite value,
  Time before_time;              // and when it was read.
};

std::uint64_t series_hash(const Series& series) {
  std::string text = series.name;
  for (const auto& [name, value] : series.labels) text.append(name).append(value);
  return mix(std::hash<std::string>{}(text), static_cast<std::uint64_t>(series.kind));
}

bool follows_load(const Series& series) {
  return std::ranges::any_of(known_engines(), [&](const KnownEngine& engine) {
    // A front end has gauges that move by themselves, such as its uptime.
    const bool restless = engine.count_workers != nullptr && series.kind == SeriesKind::gauge;
    return !restless && !engine.series.own_name(series.name).empty();
  });
}

std::string text_field(const LineValue& line, std::string_view name) {
  return std::string{value_as<std::string_view>(line[name], name)};
}

bool has_field(const LineValue& line, std::string_view name) {
  return line[name].error() == simdjson::SUCCESS;
}

class HistoryReader {
 public:
  explicit HistoryReader(ServerHistory& history) : history_{history} {}

  // The first pass.
  void survey(const LineValue& line) {
    if (has_field(line, "note")) return add_note(text_field(line, "note"));
    if (has_field(line, "series")) return add_series(line);
    EndpointState& endpoint = endpoints_[text_field(line, "url")];
    const Time time{value_as_duration(line["ns"], "ns")};
    if (has_field(line, "error")) {
      if (time < history_.start) return;
      if (endpoint.failures++ == 0) endpoint.first_error = text_field(line, "error");
      return;
    }
    if (!endpoint.baseline ||
        abs(time - history_.start) < abs(*endpoint.baseline - history_.start)) {
      endpoint.baseline = time;
    }
    if (!endpoint.closing || *endpoint.closing < history_.end) endpoint.closing = time;
  }

  void cut_slices(Duration asked) {
    const Duration span = history_.end - history_.start;
    const auto slices_of = [&](Duration step) { return (span + step - 1ns) / step; };
    const auto most = static_cast<std::int64_t>(
        std::max<std::size_t>(kMostSlices / std::max<std::size_t>(history_.series.size(), 10), 1));
    const Duration step = asked > Duration{} ? asked : 1s;
    history_.step = step * ((slices_of(step) + most - 1) / most);
    history_.slices = static_cast<std::size_t>(slices_of(history_.step));
    for (SeriesHistory& series : history_.series) series.slices.resize(history_.slices);
  }

  // The second pass. A run that is still going may have added lines since the first.
  void tally(const LineValue& line) {
    if (!has_field(line, "ns")) return;
    EndpointState& endpoint = endpoints_[text_field(line, "url")];
    if (!has_field(line, "values")) return endpoint.process.add_failure();
    const Time time{value_as_duration(line["ns"], "ns")};
    if (!endpoint.baseline || !endpoint.closing || time > *endpoint.closing) return;
    const bool counts = time > *endpoint.baseline;
    endpoint.scrapes += time >= *endpoint.baseline ? 1 : 0;
    for (const auto change : value_as<simdjson::dom::array>(line["values"], "values")) {
      const auto id = value_as<std::uint64_t>(change.at(0), "values");
      if (id >= states_.size()) throw BadField{"values"};
      SeriesState& state = states_[id];
      state.now.reset();
      if (!change.at(1).is_null()) state.now = value_as<double>(change.at(1), "values");
      // Servers make a labelled counter when it first grows.
      if (!state.seen && counts && state.now) {
        state.before = 0;
        state.before_time = endpoint.previous;
      }
      state.seen = true;
    }
    const ProcessWatch::Change change = watch_process(endpoint, time);
    endpoint.restarted |= counts && change != ProcessWatch::Change::none;
    for (const std::size_t id : endpoint.series) {
      SeriesState& state = states_[id];
      SeriesHistory& series = history_.series[id];
      if (!state.now) continue;
      if (series.series.kind == SeriesKind::gauge) {
        if (time >= history_.start && time <= history_.end) add_value(series, time, *state.now);
      } else if (counts && state.before && change != ProcessWatch::Change::replaced) {
        const bool from_zero = change != ProcessWatch::Change::none || *state.now < *state.before;
        add_growth(series, state.before_time, time,
                   std::max(*state.now - (from_zero ? 0 : *state.before), 0.0));
      }
      state.before = state.now;
      state.before_time = time;
    }
    endpoint.previous = time;
  }

  // Leaves out a URL with several processes behind it, and the second URL of one process.
  void choose_endpoints(const std::vector<std::string>& load_urls) {
    const auto takes_load = [&](const std::string& url) {
      const std::string origin = url.substr(0, url.find('/', url.find("//") + 2) + 1);
      return std::ranges::any_of(load_urls, [&](auto& load) { return load.starts_with(origin); });
    };
    std::map<std::uint64_t, std::string> urls;  // By fingerprint.
    for (auto& [url, endpoint] : endpoints_) {
      std::string reason;
      for (const std::uint64_t fingerprint : endpoint.fingerprints) {
        const std::string& first = urls.emplace(fingerprint, url).first->second;
        if (first == url || (takes_load(first) && takes_load(url))) continue;
        reason = fmt::format("{} repeats the counters of {}, and is left out.", url, first);
      }
      if (endpoint.process.saw_replicas()) {
        reason = fmt::format(
            "Several replicas answer at {}, so its figures are unknown. Name each replica in "
            "--server-metrics.",
            url);
      }
      if (reason.empty() && endpoint.baseline && endpoint.closing) {
        history_.endpoints[url] = {*endpoint.baseline, *endpoint.closing, endpoint.scrapes};
        continue;
      }
      if (!reason.empty()) add_note(reason);
      endpoint.restarted = false;
      for (const std::size_t id : endpoint.series) history_.series[id].whole = {};
    }
  }

  void note_gaps() {
    const Duration slack = std::max<Duration>(2s, (history_.end - history_.start) / 20);
    for (const auto& [url, endpoint] : endpoints_) {
      if (endpoint.restarted) {
        add_note(
            fmt::format("Counters of {} fell, as after a restart; growth is summed over both "
                        "sides of the fall.",
                        url));
      }
      if (endpoint.baseline && (abs(*endpoint.baseline - history_.start) > slack ||
                                abs(*endpoint.closing - history_.end) > slack)) {
        add_note(
            fmt::format("The samples of {} run from {:.0f} s to {:.0f} s, not from 0 to {:.0f}.",
                        url, to_seconds(*endpoint.baseline - history_.start),
                        to_seconds(*endpoint.closing - history_.start),
                        to_seconds(history_.end - history_.start)));
      }
      if (endpoint.failures > 0) {
        add_note(fmt::format("{} of the scrapes of {} failed ({}).", endpoint.failures, url,
                             printable(endpoint.first_error)));
      }
    }
  }

 private:
  void add_note(const std::string& text) {
    if (std::ranges::count(history_.notes, text) == 0) history_.notes.push_back(text);
  }

  void add_series(const LineValue& line) {
    const std::size_t id = history_.series.size();
    if (value_as<std::uint64_t>(line["series"], "series") != id) throw BadField{"series"};
    SeriesHistory& added = history_.series.emplace_back();
    added.url = text_field(line, "url");
    added.series.name = text_field(line, "name");
    added.series.kind = value_as_enum<SeriesKind>(line["kind"], "kind", kSeriesKindNames);
    for (const auto label : value_as<simdjson::dom::object>(line["labels"], "labels")) {
      added.series.labels.emplace(label.key, text_field(line["labels"], label.key));
    }
    endpoints_[added.url].series.push_back(id);
    const Series& series = added.series;
    const bool telling = follows_load(series) || series.name == kStartTime;
    states_.push_back({.key = telling ? series_hash(series) : 0});
    for (const KnownEngine& engine : known_engines()) {
      if (series.name != engine.series.process_gauge || series.labels.empty()) continue;
      endpoints_[added.url].fingerprints.insert(series_hash(series));
    }
  }

  ProcessWatch::Change watch_process(EndpointState& endpoint, Time time) {
    std::vector<std::optional<double>> counters;
    std::optional<double> started;
    std::uint64_t fingerprint = 0;
    bool telling = false;  // Gauges alone are often equal by chance.
    for (const std::size_t id : endpoint.series) {
      const SeriesState& state = states_[id];
      const Series& series = history_.series[id].series;
      if (state.key == 0) continue;
      const bool counter = series.kind == SeriesKind::counter || series.kind == SeriesKind::count;
      if (counter) counters.push_back(state.now);
      if (series.name == kStartTime) started = state.now;
      if (!state.now || *state.now == 0) continue;
      fingerprint += mix(state.key, std::bit_cast<std::uint64_t>(*state.now));
      telling |= counter;
    }
    if ((telling || started) && time - history_.start >= history_.end - time) {
      endpoint.fingerprints.insert(fingerprint);
    }
    return endpoint.process.add_scrape(counters, started);
  }

  std::size_t slice_at(Time time) const {
    const Time inside = std::clamp(time, history_.start, history_.end - 1ns);
    return static_cast<std::size_t>((inside - history_.start) / history_.step);
  }

  void add_value(SeriesHistory& series, Time time, double value) const {
    series.whole.add(value);
    series.slices[slice_at(time)].add(value);
  }

  // Each slice gets the share of the step that it covers, so what lies past the window is in none.
  void add_growth(SeriesHistory& series, Time from, Time to, double growth) const {
    series.whole.add(growth);
    for (std::size_t i = slice_at(from); i <= slice_at(to); ++i) {
      const Duration covered =
          std::min(to, history_.slice_start(i + 1)) - std::max(from, history_.slice_start(i));
      if (covered <= Duration{}) continue;
      series.slices[i].add(growth * (to_seconds(covered) / to_seconds(to - from)));
    }
  }

  ServerHistory& history_;
  std::map<std::string, EndpointState> endpoints_;
  std::vector<SeriesState> states_;
};

}  // namespace

ServerHistory read_server_history(const Path& folder, const RunInfo& run) {
  const Path file = folder / kServerSamplesFile;
  std::error_code ignored;
  if (!run.profiling_start || run.profiling_end <= run.profiling_start ||
      !std::filesystem::exists(file, ignored)) {
    return {};
  }
  ServerHistory history{.start = *run.profiling_start, .end = *run.profiling_end};
  HistoryReader reader{history};
  constexpr std::string_view kWhat = "a sample of a server's metrics";
  read_json_lines(file, kWhat, [&](const LineValue& line) { reader.survey(line); });
  reader.cut_slices(run.slice);
  read_json_lines(file, kWhat, [&](const LineValue& line) { reader.tally(line); });
  reader.choose_endpoints(run.urls);
  reader.note_gaps();
  return history;
}

}  // namespace reprise
