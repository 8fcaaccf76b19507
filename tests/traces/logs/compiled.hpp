// Logs go in and traces come out, as in `reprise compile`.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/files.hpp"
#include "traces/read.hpp"

namespace reprise::logs {

struct Compiled {
  std::vector<Trace> traces;
  ReadReport report;

  // How often the report gives causes that hold these words.
  std::size_t counted(std::string_view words) const {
    std::size_t count = 0;
    for (const auto* tallies : {&report.skipped, &report.repaired}) {
      for (const auto& [cause, tally] : *tallies) {
        if (cause.find(words) != std::string::npos) count += tally.count;
      }
    }
    return count;
  }

  const Request& request(std::size_t trace, std::size_t entry) const {
    return std::get<Request>(traces.at(trace).entries.at(entry));
  }
};

inline Compiled compile_path(const Path& path, const Tokenize& tokenize = {}) {
  Compiled compiled;
  compiled.report = read_traces(
      {path}, [&](Trace&& trace) { compiled.traces.push_back(std::move(trace)); }, tokenize);
  return compiled;
}

using NamedFiles = std::vector<std::pair<std::string, std::string>>;

inline Compiled compile_files(const NamedFiles& files, const Tokenize& tokenize = {}) {
  const TempFolder folder;
  for (const auto& [name, content] : files) folder.write(name, content);
  return compile_path(folder.path(), tokenize);
}

inline Compiled compile_text(const std::string& log, const Tokenize& tokenize = {}) {
  return compile_files({{"log.jsonl", log}}, tokenize);
}

}  // namespace reprise::logs
