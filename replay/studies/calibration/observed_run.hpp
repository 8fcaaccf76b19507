// What calibration takes from the folder of one run.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "metrics/summary/summary.hpp"
#include "replay/engine/calibration.hpp"
#include "replay/studies/calibration/replay.hpp"
#include "replay/studies/calibration/server_facts.hpp"

namespace reprise {

struct ObservedRequest {
  SeenRequest seen;  // Its `start` is when the client sent it.
  std::optional<Time> headers;
  std::string worker;  // Or the index of its URL.
  std::string prefill_worker;
  Tokens planned;  // Without the chat template and the marker.
  std::int64_t messages = 0;
  std::size_t index = 0;  // In the run's `logged`, if that is so long.
};

struct ObservedRun {
  Path folder;
  std::string name;
  Summary summary;
  ServerFacts facts;
  std::vector<ObservedRequest> requests;  // Those that got a token, as they were sent.
  bool hits_assumed = false;  // Of a reply without a believable count, all that was reusable hit.
  Tokens longest;             // Prompt and output.

  // For a replay: the warmup, and of a long run the start of the window.
  std::vector<LoggedRequest> logged;
  std::vector<Served> served;
};

// Throws InputError.
ObservedRun observe_run(const Path& folder);

}  // namespace reprise
