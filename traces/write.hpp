// Writes traces as a corpus or as Weka traces. The output appears whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/draft.hpp"
#include "base/files.hpp"
#include "traces/description.hpp"
#include "traces/trace.hpp"

namespace reprise {

enum class OutputForm : std::uint8_t { corpus, weka_lines, weka_folder };

class TraceWriter {
 public:
  // The name decides the form: .rpz; .jsonl, .json or "-" for standard output; a folder that exists
  // or ends in a slash. Any other gets `usual`. Throws InputError.
  TraceWriter(const Path& output, OutputForm usual);
  TraceWriter(const TraceWriter&) = delete;
  TraceWriter& operator=(const TraceWriter&) = delete;

  // These throw RunError.
  void add(Trace&& trace);
  void finish();

  const Totals& totals() const { return totals_; }
  std::size_t bytes() const { return bytes_; }
  bool on_standard_output() const { return named_ == "-" || named_ == "/dev/stdout"; }

  // "Wrote team.rpz (5,120 bytes): 3 sessions, ..."
  std::string summary() const;

 private:
  void add_line(std::string_view line);
  [[noreturn]] void fail(const std::error_code& error) const;

  Path named_;
  OutputForm form_;
  Path target_;
  Path draft_;  // Renamed to the target at the end. Empty if that is written in place.
  std::optional<DraftGuard> guard_;
  std::ofstream lines_;
  std::string encoded_;
  Totals totals_;
  std::size_t bytes_ = 0;
  std::map<std::string_view, std::size_t> losses_;
};

}  // namespace reprise
