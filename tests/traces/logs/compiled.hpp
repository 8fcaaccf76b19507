// Logs go in and traces come out, as in `reprise compile`.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/files.hpp"
#include "traces/plan.hpp"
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

inline std::string date_at(int seconds) {
  return fmt::format("2026-03-01T{:02}:{:02}:{:02}.000Z", seconds / 3600, seconds / 60 % 60,
                     seconds % 60);
}

inline Plan only_plan(const Compiled& compiled) {
  EXPECT_EQ(compiled.traces.size(), 1U);
  return make_plan(compiled.traces.at(0));
}

using Counts = std::vector<std::int64_t>;

inline Counts turn_inputs(const Plan& plan, std::size_t conversation) {
  Counts counts;
  for (const Turn& turn : plan.conversations.at(conversation).turns) counts.push_back(turn.in.n);
  return counts;
}

inline Counts hit_blocks(const Plan& plan, std::size_t conversation) {
  Counts counts;
  for (const Turn& turn : plan.conversations.at(conversation).turns)
    counts.push_back(turn.ideal_hits.n);
  return counts;
}

// "0:4 spawns 1, 0:5 joins": turn 4 of conversation 0 spawns conversation 1, and turn 5 waits.
using Edges = std::vector<std::string>;

inline Edges edges(const Plan& plan) {
  Edges all;
  for (const Group& group : plan.groups) {
    for (const std::size_t child : group.children) {
      all.push_back(fmt::format("{}:{} spawns {}", group.parent, group.spawn_turn, child));
      if (group.join_turn)
        all.back() += fmt::format(", {}:{} joins", group.parent, *group.join_turn);
    }
  }
  std::sort(all.begin(), all.end());
  return all;
}

}  // namespace reprise::logs
