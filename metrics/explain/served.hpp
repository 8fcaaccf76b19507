// The requests that a server worked on, with where each one's reusable tokens came from.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "metrics/explain/coverage.hpp"
#include "metrics/explain/step_matcher.hpp"
#include "metrics/records/run_info.hpp"
#include "metrics/records/sample.hpp"
#include "metrics/server/server_summary.hpp"

namespace reprise::explain {

inline constexpr std::uint32_t kNoRequest = std::numeric_limits<std::uint32_t>::max();

// Times are seconds since the run began, and counts are the server's tokens. NaN is unknown.
struct Served {
  double ttft() const { return first_token - start; }
  // Without a count, all that it could have hit.
  double hit() const { return std::isnan(cached) ? reusable : cached; }
  double computed() const { return prompt - hit(); }
  double lost() const { return std::max(reusable - hit(), 0.0); }

  std::string id;
  std::uint64_t number = 0;
  std::uint64_t play = 0;
  std::uint32_t trace = 0;         // Index into ServedRun::names.
  std::uint32_t conversation = 0;  // Likewise.
  std::uint32_t turn = 0;
  std::uint32_t lane = 0;
  std::uint32_t pool = 0;             // Index into ServedRun::pools: where its prompt was computed.
  std::uint32_t decode_pool = 0;      // Where its reply was.
  std::uint32_t source = kNoRequest;  // An earlier request that had its reusable tokens.
  bool root = false;
  bool measured = false;  // A success of the profiling phase.
  bool source_guessed = false;

  double start = 0;
  double sent = 0;  // The last byte had left.
  double headers = kUnknown;
  double first_token = 0;
  double end = 0;

  Tokens planned;
  Tokens planned_reusable;
  double prompt = 0;
  double reusable = 0;
  double cached = kUnknown;
  double output = 0;

  // Seconds, as in ServerTimings.
  double server_front_end = kUnknown;
  double server_queued = kUnknown;
  double server_prefill = kUnknown;
  double server_ttft = kUnknown;

  double itl = kUnknown;
  double step = kUnknown;       // The mean gap between its events.
  double long_gaps = 0;         // By how much those above twice the mean exceed it.
  std::vector<Stretch> pauses;  // Gaps that are long by any measure.
};

template <class Key>
std::vector<std::uint32_t> ordered_by(std::size_t count, const Key& key) {
  std::vector<std::uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0U);
  std::ranges::stable_sort(order, {}, key);
  return order;
}

// How far a cached count may fall short of a length by block size and chat template alone.
class Rounding {
 public:
  Rounding() = default;
  explicit Rounding(std::span<const Served> requests);

  double block_size() const { return block_size_; }
  double slack(const Served& request) const;
  // Of its reusable tokens, those that the server could have hit.
  double usable(const Served& request) const;
  bool hit_all(const Served& request) const { return usable(request) <= request.hit(); }

 private:
  double block_size_ = 1;
};

// A pool is a worker, or workers that the run cannot tell apart.
struct ServedRun {
  // The pool of requests whose worker is not known, in a run that names the others'.
  bool nameless(std::uint32_t pool) const { return pools.size() > 1 && pools[pool].empty(); }

  // The first that `stops` the walk among its source, that one's source and so on, or kNoRequest.
  template <class Stops>
  std::uint32_t find_source(const Served& request, const Stops& stops) const {
    constexpr int kMostTurnsBack = 200;
    std::uint32_t earlier = request.source;
    for (int back = 0; earlier != kNoRequest && back < kMostTurnsBack; ++back) {
      if (stops(earlier)) return earlier;
      earlier = requests[earlier].source;
    }
    return kNoRequest;
  }

  std::vector<Served> requests;  // Those with a first token, in order of sending.
  Rounding rounding;
  std::vector<std::string> names;
  std::vector<std::string> pools;
  std::size_t workers_per_pool = 0;  // 0: not known.
  bool workers_inferred = false;
  bool disaggregated = false;
};

class ServedCollector {
 public:
  void add(const Record& record, const Sample& sample);
  std::size_t size() const { return run_.requests.size(); }

  // Once.
  ServedRun finish(const RunInfo& info, const ServerSummary& server);

 private:
  using Numbering = std::unordered_map<std::string, std::uint32_t>;
  struct Origin {
    std::uint64_t from;
    std::uint32_t url;
  };

  void choose_pools(const RunInfo& info, const ServerSummary& server);
  void link_sources();

  ServedRun run_;
  std::vector<Origin> origins_;  // Of the requests, in the order in which they were added.
  StepMatcher steps_;
  Numbering name_numbers_;
  Numbering pool_numbers_;
  std::size_t named_ = 0;
};

}  // namespace reprise::explain
