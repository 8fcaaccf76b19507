// What each request would have taken without waiting, fitted to the run's own quickest requests.
#pragma once

#include <span>
#include <vector>

#include "metrics/explain/served.hpp"

namespace reprise::explain {

// Seconds.
struct OwnCost {
  double prefill() const { return new_prompt + recomputed; }

  double front_end = 0;
  double new_prompt = 0;
  double recomputed = 0;
  double transfer = 0;
  double unexplained = 0;  // What even the quickest such requests take, for no known reason.
  double ready = 0;        // When it left the front end.
  double prefilled = 0;    // When its prefill ended.
};

struct RunCosts {
  std::vector<OwnCost> of;  // Each request.
  double step = 0;          // The usual gap between events.
  // Headers came before the prefill. Some servers hold them until the engine starts on the prompt.
  bool early_headers = false;
  // Otherwise most of what the quickest requests take is unexplained, as when a short run never
  // empties its queue. Then any silence of the engine may be a prefill.
  bool prices_prefills = true;
};

// `loaded` is empty, or has for each request the tokens that came from a slower cache tier or
// from its prefill worker.
RunCosts fit_costs(const ServedRun& run, std::span<const double> loaded = {});

}  // namespace reprise::explain
