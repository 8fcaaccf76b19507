#include "replay/studies/calibration/quickest.hpp"

#include <algorithm>

#include "base/percentile.hpp"
#include "metrics/explain/quantile_fit.hpp"

namespace reprise {

EngineProfile fit_to_quickest(std::span<const ObservedRun> runs,
                              const std::optional<FrontEnd>& front_end, std::int64_t workers,
                              EngineProfile profile) {
  constexpr std::size_t kMostGapsOfOne = 100;
  std::vector<Timed> prefills;
  std::vector<double> gaps_ms;
  double context_seconds = 0;
  double worker_seconds = 0;
  for (const ObservedRun& run : runs) {
    Time begin = Time::max();
    Time end = Time::min();
    for (const ObservedRequest& request : run.requests) {
      const SeenRequest& seen = request.seen;
      Work work;
      work.add_prefill(seen.cached, seen.prompt - seen.cached);
      const Time from = front_end ? request.headers.value_or(seen.start) : seen.start;
      if (from < seen.first_token) {
        prefills.push_back(
            {{1, work.prefill_tokens, work.prefill_pairs}, to_seconds(seen.first_token - from)});
      }
      if (seen.gaps_us.empty()) continue;
      for (std::size_t i = 0; i < std::min(seen.gaps_us.size(), kMostGapsOfOne); ++i) {
        gaps_ms.push_back(seen.gaps_us[i] / 1e3);
      }
      const Time last = last_token_of(seen);
      context_seconds += static_cast<double>(seen.prompt.n) * to_seconds(last - seen.first_token);
      begin = std::min(begin, seen.first_token);
      end = std::max(end, last);
    }
    if (begin < end) worker_seconds += static_cast<double>(workers) * to_seconds(end - begin);
  }
  if (context_seconds == 0 || prefills.empty()) return profile;

  // The quickest steps have next to no batch, and the median one has a worker's mean context.
  std::ranges::sort(gaps_ms);
  const double least_ms = percentile(gaps_ms, 0.05);
  const double drafts_ms = profile.draft_ms_per_token * static_cast<double>(profile.draft_length);
  profile.step_ms = std::max(0.0, least_ms - drafts_ms);
  profile.batch_ms = profile.mixed_ms = profile.decode_us_per_token = 0;
  profile.decode_ns_per_pair =
      1e6 * (percentile(gaps_ms, 0.5) - least_ms) * worker_seconds / context_seconds;

  const Terms prices = fit_quantile(prefills, 0.1);
  profile.prefill_ms = std::max(0.0, 1e3 * prices[0] - profile.step_ms);
  profile.prefill_us_per_token = 1e6 * prices[1];
  profile.prefill_ns_per_pair = 1e9 * prices[2];
  profile.request_ms = profile.request_us_per_token = 0;
  if (front_end) front_end->add_to(profile);
  return with_rounded_costs(profile);
}

}  // namespace reprise
