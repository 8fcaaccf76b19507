#include "replay/studies/calibration/worker_requests.hpp"

#include <algorithm>
#include <array>
#include <tuple>

namespace reprise {

WorkerRequests by_worker(const ObservedRun& run, bool split, bool from_headers) {
  WorkerRequests workers;
  for (const ObservedRequest& request : run.requests) {
    SeenRequest seen = request.seen;
    if (from_headers && request.headers) {
      seen.start = std::clamp(*request.headers, seen.start, seen.first_token);
    }
    if (!request.prefill_worker.empty()) {
      const Time prefilled = seen.first_token - from_seconds(seen.overheads.transfer_seconds);
      workers["prefill " + request.prefill_worker].push_back({seen.start,
                                                              std::max(prefilled, seen.start),
                                                              {},
                                                              seen.prompt,
                                                              seen.cached,
                                                              Tokens{1},
                                                              seen.overheads});
    }
    if (split) {
      seen.start = seen.first_token;
      seen.cached = seen.prompt;
      seen.overheads = {};
    }
    workers[request.worker].push_back(std::move(seen));
  }
  return workers;
}

std::vector<std::vector<SeenRequest>> by_group(WorkerRequests workers, std::size_t ranks) {
  std::map<std::tuple<bool, std::size_t, std::string>, std::vector<SeenRequest>> ordered;
  while (!workers.empty()) {
    const auto worker = workers.extract(workers.begin());
    const std::string& name = worker.key();
    ordered[{name.starts_with("prefill "), name.size(), name}] = std::move(worker.mapped());
  }
  std::vector<std::vector<SeenRequest>> groups;
  std::array<std::size_t, 2> counts{};  // By pool.
  for (auto& [key, seen] : ordered) {
    const std::size_t rank = counts[std::get<bool>(key) ? 1 : 0]++ % ranks;
    if (rank == 0) groups.emplace_back();
    for (std::size_t i = 0; i < seen.size(); ++i) {
      seen[i].rank = ordered.size() == 1 ? i % ranks : rank;
      groups.back().push_back(std::move(seen[i]));
    }
  }
  return groups;
}

std::int64_t largest_batch(const std::vector<SeenRequest>& requests) {
  std::map<Time, std::int64_t> changes;
  for (const SeenRequest& request : requests) {
    ++changes[request.first_token];
    --changes[last_token_of(request)];
  }
  std::int64_t batch = 0;
  std::int64_t largest = 1;
  for (const auto& change : changes) largest = std::max(largest, batch += change.second);
  return largest;
}

}  // namespace reprise
