// Measures how late an event loop runs, and how busy its thread is. Use it on that thread only.
#pragma once

#include <vector>

#include "metrics/records/run_info.hpp"
#include "replay/net/io_context.hpp"

namespace reprise {

class LoopWatch {
 public:
  explicit LoopWatch(IoContext& loop);

  void start();
  ClientLoad load();

 private:
  void set_timer();

  IoContext* loop_;
  Timer timer_;
  Time started_;
  Duration cpu_at_start_{};
  Time due_;
  std::vector<double> lags_;  // Seconds.
};

}  // namespace reprise
