// The cost of a server's front end, from when its response headers came.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "replay/studies/calibration/observed_run.hpp"

namespace reprise {

struct FrontEnd {
  double seconds = 0;
  double seconds_per_token = 0;  // Of the whole prompt.
  std::int64_t threads = 0;      // 0: requests do not wait for each other.

  // The profile's own request costs are taken to be what passes after the headers.
  void add_to(EngineProfile& profile) const;
};

// From that quantile of the header times. None if the server sends its headers only with the first
// token.
std::optional<FrontEnd> fit_front_end(std::span<const ObservedRun> runs, double quantile);

// Sets the chat template's sizes, if the run's preflight measured them.
void fit_template(const ObservedRun& run, EngineProfile& profile);

}  // namespace reprise
