#include "replay/wire/batch_reads.hpp"

#include <algorithm>
#include <bit>

#include "base/random.hpp"

namespace reprise {
namespace {

constexpr std::uint64_t kOneSampledIn = 16;
constexpr double kGapsAtEachEnd = 4;  // Read one by one.
constexpr Tokens kShortestBatched{32};
constexpr double kLongestPauseS = 0.1;

}  // namespace

bool in_gap_sample(std::uint64_t seed, std::uint64_t request_number) {
  return (mix(seed, request_number / kOneSampledIn) + request_number) % kOneSampledIn == 0;
}

std::optional<Time> BatchPacer::next_read(const Reply& so_far, Tokens planned, Time now) const {
  const auto gaps = static_cast<double>(so_far.gaps_us.size());
  if (gaps < kGapsAtEachEnd || planned < kShortestBatched) return std::nullopt;
  const double gap_s =
      to_seconds(so_far.last_token.value_or(now) - so_far.first_token.value_or(now)) / gaps;
  const double left = events_per_token_ * static_cast<double>(planned.n) - gaps - kGapsAtEachEnd;
  // The first token after reasoning gets the time of its batch, which must not be far off.
  const double share_of_elapsed = so_far.first_answer ? 0.25 : 0.01;
  const double pause_s = std::min(
      {gap_s * left / 2, kLongestPauseS, share_of_elapsed * to_seconds(now - so_far.start)});
  if (pause_s < std::max(2 * gap_s, 0.001)) return std::nullopt;
  // Round times let many streams share one wake-up.
  const Duration pause = from_seconds(pause_s);
  const Duration grain{std::bit_floor(static_cast<std::uint64_t>(pause.count() / 4))};
  return now + pause - (now + pause).time_since_epoch() % grain;
}

void BatchPacer::learn(const Reply& ended, Tokens planned) {
  if (!ended.first_token || planned < kShortestBatched) return;
  const double seen =
      static_cast<double>(ended.gaps_us.size() + 1) / static_cast<double>(planned.n);
  events_per_token_ = std::min({seen, events_per_token_ + 0.01, 1.0});
}

}  // namespace reprise
