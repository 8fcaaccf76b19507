// Line to record. The metrics of a line follow from its other fields, so only the gaps are read.
#include <concepts>
#include <limits>
#include <utility>

#include "metrics/records/json_lines.hpp"
#include "metrics/records/record_fields.hpp"
#include "metrics/records/record_writer.hpp"
#include "metrics/records/sample.hpp"

namespace reprise {
namespace {

class LineReader {
 public:
  LineReader(const LineValue& parent, std::string_view name)
      : object_{value_as<simdjson::dom::object>(parent[name], name)}, next_{object_.begin()} {}

  void operator()(std::string_view name, std::string& text) {
    const LineValue value = find(name);
    text = value.error() == simdjson::SUCCESS ? value_as<std::string_view>(value, name) : "";
  }
  void operator()(std::string_view name, bool& flag) {
    const LineValue value = find(name);
    flag = value.error() == simdjson::SUCCESS && value_as<bool>(value, name);
  }
  template <std::integral Integer>
  void operator()(std::string_view name, Integer& number) {
    using Wide = std::conditional_t<std::is_signed_v<Integer>, std::int64_t, std::uint64_t>;
    const auto wide = value_as<Wide>(find(name), name);
    if (!std::in_range<Integer>(wide)) throw BadField{std::string{name}};
    number = static_cast<Integer>(wide);
  }
  template <class Unit>
  void operator()(std::string_view name, Count<Unit>& count) {
    (*this)(name, count.n);
  }
  void operator()(std::string_view name, Duration& duration) {
    duration = value_as_duration(find(name), name);
  }
  void operator()(std::string_view name, Time& time) {
    time = Time{value_as_duration(find(name), name)};
  }
  void operator()(std::string_view name, Phase& phase) {
    phase = value_as_enum<Phase>(find(name), name, kPhaseNames);
  }
  void operator()(std::string_view name, Outcome& outcome) {
    outcome = value_as_enum<Outcome>(find(name), name, kOutcomeNames);
  }
  template <class T>
  void operator()(std::string_view name, std::optional<T>& value) {
    value.reset();
    if (at(name) || object_[name].error() == simdjson::SUCCESS) (*this)(name, value.emplace());
  }
  void operator()(std::string_view name, std::vector<std::size_t>& indices) {
    indices.clear();
    for (auto index : value_as<simdjson::dom::array>(find(name), name)) {
      indices.push_back(value_as<std::uint64_t>(LineValue{simdjson::dom::element{index}}, name));
    }
  }
  // AIPerf has other places for these two.
  void operator()(std::string_view /*name*/, Failure& /*failure*/) {}
  void operator()(std::string_view /*name*/, std::vector<std::uint32_t>& /*gaps*/) {}

 private:
  bool at(std::string_view name) const { return next_ != object_.end() && next_.key_equals(name); }

  // Fields are asked for in the order in which they were written, so a search is rare.
  LineValue find(std::string_view name) {
    if (!at(name)) return object_[name];
    return (next_++).value();
  }

  simdjson::dom::object object_;
  simdjson::dom::object::iterator next_;
};

void read_gaps(const LineValue& list, std::vector<std::uint32_t>& gaps_us) {
  gaps_us.clear();
  if (list.error() == simdjson::NO_SUCH_FIELD) return;
  for (const auto gap : value_as<simdjson::dom::array>(list, kGapsMetric)) {
    constexpr double kBeyond = std::numeric_limits<std::uint32_t>::max() + 1.0;
    double ms = 0;
    const bool number = gap.get(ms) == simdjson::SUCCESS;
    const double us = ms * 1000 + 0.5;
    if (!number || ms < 0 || us >= kBeyond) throw BadField{kGapsMetric};
    gaps_us.push_back(static_cast<std::uint32_t>(us));
  }
}

void read_record(const LineValue& line, Record& record) {
  each_own_field(record, LineReader{line, "reprise"});
  each_metadata_field(record, LineReader{line, "metadata"});
  Reply& reply = record.reply;
  if (reply.outcome == Outcome::ok) {
    reply.failure = {};
    read_gaps(line["metrics"][kGapsMetric]["value"], reply.gaps_us);
    return;
  }
  each_failure_field(reply.failure, is_error(reply.outcome) ? LineReader{line, "error"}
                                                            : LineReader{line["reprise"], "cause"});
  read_gaps(line["reprise"]["gaps_ms"], reply.gaps_us);
}

}  // namespace

RecordsRead read_records(const Path& file, const std::function<void(const Record&)>& each) {
  RecordsRead read;
  Record record;
  read.cut = read_json_lines(file, "a record of Reprise", [&](const LineValue& line) {
    read_record(line, record);
    ++read.records;
    each(record);
  });
  return read;
}

}  // namespace reprise
