// The line that shows how a run is going.
#pragma once

#include <cstdint>
#include <string>

#include "metrics/records/record.hpp"
#include "replay/schedule/schedule.hpp"

namespace reprise {

class ProgressLine {
 public:
  void count(const Record& record, const ScheduleStatus& status);
  // `silence` is for how long no token or reply has come.
  std::string text(Time now, const ScheduleStatus& status, Duration silence) const;

 private:
  std::int64_t answered_ = 0;  // In the window, like the tokens.
  std::int64_t errors_ = 0;
  std::int64_t warmup_errors_ = 0;
  double input_tokens_ = 0;
  double output_tokens_ = 0;
};

}  // namespace reprise
