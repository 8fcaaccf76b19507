// A run's requests as each of its workers met them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "replay/studies/calibration/observed_run.hpp"

namespace reprise {

using WorkerRequests = std::map<std::string, std::vector<SeenRequest>>;

// If `split`, a prefill pool came first. With `from_headers`, requests start as they left the
// front end.
WorkerRequests by_worker(const ObservedRun& run, bool split, bool from_headers);

// Of each group of workers that step together, with their ranks. A group is a stretch of one
// pool's workers, by the numbers in their names. Unnamed ranks are dealt in turn.
std::vector<std::vector<SeenRequest>> by_group(WorkerRequests workers, std::size_t ranks);

// The most requests that decoded at once.
std::int64_t largest_batch(const std::vector<SeenRequest>& requests);

}  // namespace reprise
