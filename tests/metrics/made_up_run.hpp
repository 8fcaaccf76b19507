// Results written by hand, for tests of what reads them.
#pragma once

#include <string>
#include <vector>

#include "metrics/records/record_writer.hpp"
#include "metrics/summary/summary.hpp"
#include "tests/support/files.hpp"

namespace reprise {

using namespace std::chrono_literals;

// A success that sent 1,000 tokens and got one token per event.
inline Record streamed(Duration start, Duration ttft, std::chrono::microseconds gap, int tokens) {
  Record record{.conversation_id = "trace",
                .due = Time{start},
                .planned_in = Tokens{1000},
                .planned_out = Tokens{tokens}};
  Reply& reply = record.reply;
  reply.usage = {.prompt = Tokens{1000}, .completion = Tokens{tokens}};
  reply.start = Time{start};
  reply.first_token = reply.first_answer = reply.start + ttft;
  reply.end = reply.start + ttft + gap * (tokens - 1);
  reply.last_token = reply.last_event = reply.end;
  reply.gaps_us.assign(static_cast<std::size_t>(tokens - 1),
                       static_cast<std::uint32_t>(gap.count()));
  return record;
}

inline Record ended_as(Outcome outcome, Duration start, Failure failure = {}) {
  Record record = streamed(start, 10ms, 10ms, 3);
  record.reply.outcome = outcome;
  record.reply.failure = std::move(failure);
  record.reply.usage = {};
  return record;
}

// A completed run, whose window opens at 0.
struct MadeUpRun {
  explicit MadeUpRun(Duration window = 10s) {
    info.window = window;
    info.profiling_start = Time{};
    info.profiling_end = Time{window};
    info.ending = Ending::completed;
  }

  Record& add(Record record) {
    record.number = records.size();
    record.request_id = "request-" + std::to_string(record.number);
    return records.emplace_back(std::move(record));
  }

  std::string lines() const {
    std::string text;
    for (const Record& record : records) append_record_line(record, info.epoch_ns, text);
    return text;
  }

  const Path& save() const {
    save_run_info(folder.path(), info);
    folder.write(kRecordsFile, lines());
    return folder.path();
  }

  Summary summary() const { return summarize(save()); }

  TempFolder folder;
  RunInfo info;
  std::vector<Record> records;
};

}  // namespace reprise
