// The line that shows how a run is going.
#pragma once

#include <cstdint>
#include <string>

#include "replay/schedule/schedule.hpp"

namespace reprise {

class ProgressLine {
 public:
  void count(const Reply& reply, const ScheduleStatus& status);
  std::string text(Time now, const ScheduleStatus& status) const;

 private:
  std::int64_t answered_ = 0;  // In the window, like the tokens.
  std::int64_t errors_ = 0;
  std::int64_t warmup_errors_ = 0;
  Tokens in_;
  Tokens out_;
};

}  // namespace reprise
