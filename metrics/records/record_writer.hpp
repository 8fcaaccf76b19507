// profile_export.jsonl: one record a line, written as the run goes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/files.hpp"
#include "metrics/records/record.hpp"

namespace reprise {

inline constexpr const char* kRecordsFile = "profile_export.jsonl";

// Appends the record's line, with its line break. `epoch_ns` is the wall clock at Time{}.
void append_record_line(const Record& record, std::int64_t epoch_ns, std::string& out);

struct RecordsRead {
  std::size_t records = 0;
  bool cut = false;  // The last line was unfinished, as a kill or a full disk leaves it.
};

// The inverse of append_record_line, a line at a time. The record lasts for the call only.
// Throws InputError, naming the line, if the file is missing or a finished line is no record.
RecordsRead read_records(const Path& file, const std::function<void(const Record&)>& each);

// Formats and writes on a low-priority thread of its own. Lines reach the file within a second.
class RecordWriter {
 public:
  // Replaces the file, and makes missing folders. Throws RunError.
  RecordWriter(const Path& file, std::int64_t epoch_ns);
  RecordWriter(const RecordWriter&) = delete;
  RecordWriter& operator=(const RecordWriter&) = delete;
  ~RecordWriter();

  // Thread-safe. Waits only while some 32 MB of records are still unwritten.
  void add(Record record);

  // Empty unless a write failed. Later records are dropped; the file keeps its whole lines.
  std::string failure() const;

  // Both return when every record added so far is in the file. Only the first is thread-safe.
  void flush();
  void close();

 private:
  class Worker;
  std::unique_ptr<Worker> worker_;
};

}  // namespace reprise
