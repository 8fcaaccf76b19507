// Record to line. It runs beside the timing thread, so it builds no JSON tree.
#include <fmt/compile.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>

#include "base/json.hpp"
#include "metrics/records/record_fields.hpp"
#include "metrics/records/record_writer.hpp"
#include "metrics/records/sample.hpp"

namespace reprise {
namespace {

class LineWriter {
 public:
  explicit LineWriter(std::string& out) : out_{out} {}

  void open(std::string_view name) { key(name) += '{'; }
  void close() { out_ += '}'; }

  void operator()(std::string_view name, const std::string& text) {
    if (!text.empty()) key(name) += json_string(text);
  }
  void operator()(std::string_view name, bool flag) { key(name) += flag ? "true" : "false"; }
  template <class Number>
  requires std::is_arithmetic_v<Number>
  void operator()(std::string_view name, Number value) {
    key(name);
    number(value);
  }
  template <class Unit>
  void operator()(std::string_view name, Count<Unit> count) {
    (*this)(name, count.n);
  }
  void operator()(std::string_view name, Duration duration) { (*this)(name, duration.count()); }
  void operator()(std::string_view name, Time time) { (*this)(name, time.time_since_epoch()); }
  void operator()(std::string_view name, Phase phase) { word(name, name_of(phase)); }
  void operator()(std::string_view name, Outcome outcome) { word(name, name_of(outcome)); }
  template <class T>
  void operator()(std::string_view name, const std::optional<T>& value) {
    if (value) (*this)(name, *value);
  }
  void operator()(std::string_view name, const std::vector<std::size_t>& indices) {
    key(name) += '[';
    for (const std::size_t index : indices) {
      if (out_.back() != '[') out_ += ',';
      number(index);
    }
    out_ += ']';
  }

  // AIPerf has other places for these two.
  void operator()(std::string_view /*name*/, const Failure& /*failure*/) {}
  void operator()(std::string_view /*name*/, const std::vector<std::uint32_t>& /*gaps*/) {}

  // Text of our own, which needs no escapes.
  void word(std::string_view name, std::string_view text) {
    key(name).append(1, '"').append(text) += '"';
  }

  // In ms. The only work per token, so it is done in place and in integers.
  void gaps(std::string_view name, const std::vector<std::uint32_t>& gaps_us) {
    constexpr std::size_t kWidest = sizeof "4294967.295";
    key(name) += '[';
    const std::size_t used = out_.size();
    out_.resize(used + gaps_us.size() * kWidest);
    char* at = out_.data() + used;
    for (const std::uint32_t gap : gaps_us) {
      at = std::to_chars(at, at + kWidest, gap / 1000).ptr;
      *at++ = '.';
      *at++ = static_cast<char>('0' + gap / 100 % 10);
      *at++ = static_cast<char>('0' + gap / 10 % 10);
      *at++ = static_cast<char>('0' + gap % 10);
      *at++ = ',';
    }
    out_.resize(static_cast<std::size_t>(at - out_.data()));
    out_.back() = ']';
  }

 private:
  std::string& key(std::string_view name) {
    out_ += out_.back() == '{' ? "\"" : ",\"";
    return out_.append(name).append("\":");
  }

  template <class Number>
  void number(Number value) {
    std::array<char, 32> digits{};
    out_.append(digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), value));
  }

  std::string& out_;
};

// Other tools keep the rows of "profiling", and must count these neither as successes nor errors.
std::string_view benchmark_phase(const Record& record) {
  if (record.phase == Phase::profiling) {
    if (record.reply.outcome == Outcome::cancelled) return "cancelled";
    if (record.reply.outcome == Outcome::overflow) return "context_overflow";
  }
  return name_of(record.phase);
}

void write_metadata(const Record& record, Duration epoch, LineWriter& line) {
  const Reply& reply = record.reply;
  line.open("metadata");
  each_metadata_field(record, line);
  line.word("benchmark_phase", benchmark_phase(record));
  if (!record.source.empty()) line("source_outer_idx", record.source[0]);
  if (record.source.size() > 1) line("source_inner_idx", record.source[1]);
  line("credit_issued_ns", record.due + epoch);
  line("request_start_ns", reply.start + epoch);
  if (reply.headers) line("request_ack_ns", *reply.headers + epoch);
  line("request_end_ns", reply.last_event.value_or(reply.end) + epoch);
  line("was_cancelled", reply.outcome == Outcome::cancelled);
  line("context_overflow_skip", reply.outcome == Outcome::overflow);
  line.close();
}

void write_metrics(const Record& record, LineWriter& line) {
  const Sample sample{record};
  for (const RequestMetric& metric : request_metrics()) {
    const double value = metric.of(sample);
    // Other tools would take an estimate for the server's count.
    if (!std::isfinite(value) || (metric.name == kItlMetric && !sample.completion.known()))
      continue;
    line.open(metric.name);
    line("value", value);
    line.word("unit", metric.unit);
    line.close();
  }
  if (record.reply.gaps_us.empty()) return;
  line.open(kGapsMetric);
  line.gaps("value", record.reply.gaps_us);
  line.word("unit", "ms");
  line.close();
}

void write_failure(std::string_view name, const Failure& failure, LineWriter& line) {
  line.open(name);
  each_failure_field(failure, line);
  line.close();
}

}  // namespace

void append_record_line(const Record& record, std::int64_t epoch_ns, std::string& out) {
  const Reply& reply = record.reply;
  const bool ok = reply.outcome == Outcome::ok;
  out += '{';
  LineWriter line{out};
  write_metadata(record, Duration{epoch_ns}, line);

  line.open("metrics");
  if (ok) write_metrics(record, line);
  line.close();
  if (is_error(reply.outcome)) write_failure("error", reply.failure, line);

  line.open("reprise");
  each_own_field(record, line);
  if (!ok && !is_error(reply.outcome)) write_failure("cause", reply.failure, line);
  if (!ok && !reply.gaps_us.empty()) line.gaps("gaps_ms", reply.gaps_us);
  line.close();
  out += "}\n";
}

}  // namespace reprise
