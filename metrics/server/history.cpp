#include "metrics/server/history.hpp"

#include <fmt/core.h>

#include <map>
#include <optional>

#include "base/text.hpp"
#include "metrics/records/json_lines.hpp"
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
  std::int64_t failures = 0;
  std::string first_error;
  bool restarted = false;
};

struct SeriesState {
  bool seen = false;
  std::optional<double> now;
  std::optional<double> before;  // The last finite value.
};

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
    states_.resize(history_.series.size());
  }

  // The second pass. A run that is still going may have added lines since the first.
  void tally(const LineValue& line) {
    if (!has_field(line, "values")) return;
    EndpointState& endpoint = endpoints_[text_field(line, "url")];
    const Time time{value_as_duration(line["ns"], "ns")};
    if (!endpoint.closing || time > *endpoint.closing) return;
    const bool counts = time > *endpoint.baseline;
    for (const auto change : value_as<simdjson::dom::array>(line["values"], "values")) {
      const auto id = value_as<std::uint64_t>(change.at(0), "values");
      if (id >= states_.size()) throw BadField{"values"};
      SeriesState& state = states_[id];
      state.now.reset();
      if (!change.at(1).is_null()) state.now = value_as<double>(change.at(1), "values");
      // Servers make a labelled counter when it first grows.
      if (!state.seen && counts && state.now) state.before = 0;
      state.seen = true;
    }
    for (const std::size_t id : endpoint.series) {
      SeriesState& state = states_[id];
      if (!state.now) continue;
      if (history_.series[id].series.kind == SeriesKind::gauge) {
        if (time >= history_.start && time <= history_.end) add(id, time, *state.now);
      } else if (counts && state.before) {
        // After a restart a counter begins again at 0.
        const bool fell = *state.now < *state.before;
        endpoint.restarted |= fell && history_.series[id].series.kind == SeriesKind::counter;
        add(id, time, std::max(*state.now - (fell ? 0 : *state.before), 0.0));
      }
      state.before = state.now;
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
  }

  void add(std::size_t id, Time time, double value) {
    const Time inside = std::clamp(time, history_.start, history_.end - 1ns);
    SeriesHistory& series = history_.series[id];
    series.whole.add(value);
    series.slices[static_cast<std::size_t>((inside - history_.start) / history_.step)].add(value);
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
  reader.note_gaps();
  return history;
}

}  // namespace reprise
