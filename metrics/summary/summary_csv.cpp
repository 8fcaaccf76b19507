// profile_export_aiperf.csv: the rows of AIPerf's table that InferenceX and people's scripts read.
#include <fmt/format.h>

#include "base/json_fields.hpp"
#include "metrics/summary/summary.hpp"

namespace reprise {
namespace {

struct CsvRow {
  const char* label;
  const char* key;
};

constexpr CsvRow kDistributionRows[] = {
    {"Input Sequence Length (tokens)", "input_sequence_length"},
    {"Inter Chunk Latency (ms)", "inter_chunk_latency"},
    {"Inter Token Latency (ms)", "inter_token_latency"},
    {"Output Sequence Length (tokens)", "output_sequence_length"},
    {"Output Token Throughput Per User (tokens/sec/user)", "output_token_throughput_per_user"},
    {"Request Latency (ms)", "request_latency"},
    {"Time to First Token (ms)", "time_to_first_token"},
    {"Time to Second Token (ms)", "time_to_second_token"}};

constexpr CsvRow kValueRows[] = {
    {"Benchmark Duration (sec)", "benchmark_duration"},
    {"Error Request Count", "error_request_count"},
    {"Output Token Throughput (tokens/sec)", "output_token_throughput"},
    {"Request Count", "request_count"},
    {"Request Throughput (requests/sec)", "request_throughput"},
    {"Total Token Throughput (tokens/sec)", "total_token_throughput"}};

}  // namespace

std::string summary_csv(const std::string& json) {
  const Json summary = try_parse_json(json);
  const auto rows = [&](std::span<const CsvRow> wanted, const std::vector<std::string>& columns) {
    std::string text;
    for (const auto& [label, key] : wanted) {
      if (!summary.contains(key)) continue;
      text += label;
      for (const std::string& column : columns) {
        text += fmt::format(",{:.2f}", number_at(summary[key], column).value_or(kUnknown));
      }
      text += '\n';
    }
    return text;
  };
  const std::string columns = "avg,min,max,sum,p1,p5,p10,p25,p50,p75,p90,p95,p99,std";
  return "Metric," + columns + '\n' + rows(kDistributionRows, split(columns, ',')) +
         "\nMetric,Value\n" + rows(kValueRows, {"avg"});
}

}  // namespace reprise
