// Runs a workload's schedule and keeps the result folder. Every driver makes these same calls.
#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "metrics/records/record_writer.hpp"
#include "metrics/records/session_log.hpp"
#include "metrics/summary/summary.hpp"
#include "replay/run/workload/identity.hpp"
#include "replay/run/workload/unlimited_cache.hpp"
#include "replay/run/workload/workload.hpp"

namespace reprise {

// Adds what a cache could hold of the prompt. `reusable_blocks` is that of its whole blocks.
void describe_prompt(Record& record, const Corpus& corpus, const Send& send, Tokens reusable_blocks,
                     const RunSettings& settings);

class Recorder {
 public:
  // Moves an earlier result out of `folder`. `corpus` must outlive it. Throws RunError.
  Recorder(const Corpus& corpus, const WorkloadSettings& workload, RunInfo info, Path folder);

  // What must leave now. Call it at the start, after replies and at next_wakeup().
  // The list lasts until the next call.
  const std::vector<Send>& advance(Time now);
  std::optional<Time> next_wakeup() const { return schedule_->next_wakeup(); }
  const ScheduleStatus& status() const { return schedule_->status(); }

  // Once for each Send, also for those that the driver cancels at Stage::over.
  void on_reply(std::uint64_t number, Reply reply);
  std::size_t unanswered() const { return in_flight_.size(); }
  std::uint64_t first_unanswered() const { return in_flight_.begin()->first; }
  Tokens reusable(std::uint64_t number) const { return in_flight_.at(number).reusable.tokens; }

  // Ends the run early. The first reason given stands, except that an abort replaces an interrupt.
  void stop(Time now, Ending ending, const std::string& reason, Duration grace = {},
            AbortCause cause = AbortCause::server);

  // Empty unless records could not be written.
  std::string disk_failure() const { return writer_.failure(); }

  RunInfo& info() { return info_; }
  const Path& folder() const { return folder_; }

  // Writes the remaining files.
  Summary finish();

 private:
  struct InFlight {
    Send send;
    UnlimitedCache::Hit reusable;
  };

  void look(Time now);
  void end_as(Ending ending, const std::string& reason, AbortCause cause = AbortCause::server);

  const Corpus* corpus_;
  RunInfo info_;
  Path folder_;
  Identity identity_;
  std::unique_ptr<Schedule> schedule_;
  UnlimitedCache unlimited_;
  RecordWriter writer_;
  std::optional<SessionLog> sessions_;
  std::vector<Send> sends_;
  std::map<std::uint64_t, InFlight> in_flight_;
  std::uint64_t records_ = 0;
  Failure last_failure_;
  // Kept out of info_ until the end, so that a run killed while it drains is still `running`.
  Ending ending_ = Ending::completed;
  std::string ending_reason_;

  decltype(WorkloadSettings::look) look_;
  std::vector<Duration> look_times_;  // Those still to come.
  Duration looked_at_{};
  std::future<std::optional<std::string>> looking_;  // Last, as it uses the members above.
};

}  // namespace reprise
