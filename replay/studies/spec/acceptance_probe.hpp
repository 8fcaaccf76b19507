// Measures a live server's acceptance length on real prompts, from its own counters.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "replay/run/live/target.hpp"

namespace reprise {

// JSON lines with "messages", "prompt" or, as in SPEED-Bench, "turns", of which the first is used.
// Each result is a JSON array of messages. An empty `category` keeps all. Throws InputError.
std::vector<std::string> read_prompts(const Path& file, const std::string& category);

struct AcceptanceProbe {
  int draft_length = 0;
  std::string thinking = "on";
  Tokens max_tokens{4096};
  std::size_t concurrency = 8;
};

struct MeasuredAcceptance {
  std::string model;
  double length = 0;
  double steps = 0;  // Of verification.
};

// From two readings of Prometheus text, around `requests` replies. Throws RunError if the counters
// are missing or contradict the draft length.
MeasuredAcceptance acceptance_between(const std::string& before, const std::string& after,
                                      int draft_length, std::size_t requests);

// Throws RunError if any prompt fails: a table must not rest on the easy ones.
MeasuredAcceptance measure_acceptance(const std::vector<std::string>& prompts,
                                      const AcceptanceProbe& probe, const TargetSettings& target);

}  // namespace reprise
