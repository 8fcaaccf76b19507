// Prometheus text (variant 0), a run's records (1) and its run.json (2), and the tables (3) and
// JSON results (4) that are compared.
#include <nlohmann/json.hpp>

#include "metrics/compare/inputs.hpp"
#include "metrics/records/record_writer.hpp"
#include "metrics/server/prometheus.hpp"
#include "metrics/summary/summary.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace reprise {
namespace {

void report_on(const Path& folder) {
  const Summary summary = summarize(folder);
  require(try_parse_json(summary_json(summary)).is_object(), "a summary is JSON");
  summary_screen(summary);
}

void report_on_records(std::string_view text) {
  static const std::string run =
      to_text(run_info_json({.window = std::chrono::seconds{10}, .profiling_start = Time{}}));
  scratch_file(kRunInfoFile, run);
  report_on(scratch_file(kRecordsFile, text).parent_path());
}

}  // namespace

void fuzz(unsigned variant, std::string_view text) {
  if (variant % 5 == 0) {
    parse_prometheus(text);
  } else if (variant % 5 == 1) {
    report_on_records(text);
  } else if (variant % 5 == 2) {
    scratch_file(kRecordsFile, "");
    report_on(scratch_file(kRunInfoFile, text).parent_path());
  } else {
    read_configurations({scratch_file(variant % 5 == 3 ? "table.csv" : "rows.json", text)}, {});
  }
}

}  // namespace reprise
