// Calibration on published points, by the steady state of a closed loop.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/random.hpp"
#include "base/wording.hpp"
#include "replay/engine/calibration.hpp"
#include "replay/studies/calibration/calibrate.hpp"
#include "replay/studies/calibration/check.hpp"
#include "replay/studies/calibration/points.hpp"

namespace reprise {
namespace {

// Benchmarks send about so many requests for each lane, all lanes starting at once.
constexpr double kRounds = 10;
// Their lengths vary, so that lanes do not stay in step.
constexpr double kLengthSpread = 0.1;
constexpr double kMostReplayedTokens = 1e7;
// A mean TTFT depends much on how the benchmark started.
constexpr double kTtftWeight = 0.2;

double mean_context(const PublishedPoint& point) { return point.isl + point.osl / 2; }

// The share of its time that a request decodes.
double decoding_share(const PublishedPoint& point) {
  return point.osl * point.tpot_ms / (point.ttft_ms + point.osl * point.tpot_ms);
}

// If the requests of the largest load waited far longer than others of their lengths, memory was
// full.
std::optional<Tokens> capacity_shown(std::vector<PublishedPoint> points, double workers) {
  std::erase_if(points, [](const PublishedPoint& point) { return point.ttft_ms == 0; });
  if (points.empty()) return std::nullopt;
  const auto held = [](const PublishedPoint& point) {
    return point.concurrency * decoding_share(point) * mean_context(point);
  };
  const PublishedPoint fullest = std::ranges::max(points, {}, held);
  std::erase_if(points, [&](const PublishedPoint& point) {
    return std::abs(std::log(point.isl / fullest.isl * fullest.osl / point.osl)) > 0.2;
  });
  const double usual = decoding_share(std::ranges::max(points, {}, decoding_share));
  if (!fullest.closed_loop || decoding_share(fullest) > 0.85 * usual) return std::nullopt;
  return Tokens{std::llround(held(fullest) / usual / workers)};
}

class PointFit {
 public:
  PointFit(const std::vector<PublishedPoint>& points, const EngineProfile& profile)
      : points_{&points},
        profile_{profile},
        pairs_per_token_{
            ratio(1e-3 * profile.prefill_ns_per_pair, profile.prefill_us_per_token).value_or(0)} {}

  // `misses` are the ratios of a replay's time per token to the measured one.
  EngineProfile fit(const std::vector<double>& misses) const {
    std::vector<BusyPeriod> equations;
    Work largest;
    for (std::size_t i = 0; i < points_->size(); ++i) {
      const PublishedPoint& point = (*points_)[i];
      const double seconds = point.tpot_ms / 1e3 / misses[i];
      const Work work = token_work(point);
      equations.push_back({work, seconds, 1 / (seconds * seconds)});
      largest.decode_tokens = std::max(largest.decode_tokens, work.decode_tokens / seconds);
      largest.decode_pairs = std::max(largest.decode_pairs, work.decode_pairs / seconds);
      if (point.ttft_ms == 0 || batch(point) < in_flight(point)) continue;
      equations.push_back({first_token_work(point), point.ttft_ms / 1e3,
                           std::pow(kTtftWeight * 1e3 / point.ttft_ms, 2)});
    }
    // A few points cannot tell the terms that grow with the batch apart. This leans on prefill.
    equations.push_back({{.decode_tokens = 0.3 * largest.decode_tokens}});
    equations.push_back({{.decode_pairs = 0.1 * largest.decode_pairs}});
    EngineProfile fitted = least_squares(equations, profile_);
    fitted.prefill_ns_per_pair = 1e3 * pairs_per_token_ * fitted.prefill_us_per_token;
    return with_rounded_costs(fitted);
  }

  // Of one worker.
  double batch(const PublishedPoint& point) const {
    const double room = static_cast<double>(profile_.kv_capacity.n) / mean_context(point);
    return std::max(1.0,
                    std::min({in_flight(point), room, static_cast<double>(profile_.max_num_seqs)}));
  }

 private:
  double in_flight(const PublishedPoint& point) const {
    return point.concurrency / static_cast<double>(profile_.workers);
  }

  Work step_work(const PublishedPoint& point) const {
    Work work{.steps = 1};
    work.add_decode(batch(point), batch(point) * mean_context(point), profile_.draft_length);
    return work;
  }

  // Means do not show how a prefill grows with its context, so the two costs keep their ratio.
  double prefill_tokens(const PublishedPoint& point) const {
    const double computed = point.isl * (1 - point.cached_share);
    return computed * (1 + pairs_per_token_ * (point.isl - computed / 2));
  }

  // While a request decodes, each of the others starts anew once.
  Work token_work(const PublishedPoint& point) const {
    Work work;
    add_work(work, step_work(point), 1 / profile_.acceptance_length);
    if (profile_.prefill_workers > 0) return work;
    work.prefill_tokens =
        (batch(point) - 1) * (1 - 0.5 / kRounds) * prefill_tokens(point) / point.osl;
    return work;
  }

  // It waits for a step and for part of another prefill. In the first round it waits for half of
  // all.
  Work first_token_work(const PublishedPoint& point) const {
    Work work{.requests = 1};
    add_work(work, step_work(point), 2);
    const double others = std::min(batch(point) - 1, 3.0) / 6 +
                          (point.closed_loop ? (batch(point) - 1) / 2 / kRounds : 0);
    work.prefill_tokens = (1 + others) * prefill_tokens(point);
    return work;
  }

  const std::vector<PublishedPoint>* points_;
  EngineProfile profile_;
  double pairs_per_token_;  // The cost of a pair, in that of tokens.
};

Tokens longest_context(const PublishedPoint& point) {
  return {std::llround((point.isl + point.osl) * (1 + kLengthSpread)) + 2};
}

RunCheck check_point(const PublishedPoint& point, const EngineProfile& profile) {
  const auto lanes = static_cast<std::size_t>(std::llround(point.concurrency));
  const double rounds =
      std::clamp(kMostReplayedTokens / point.concurrency / point.osl, 2.0, kRounds);
  const bool cached = point.cached_share > 0;  // A warmup then fills the cache.
  Random random{1};
  const auto draw = [&](double mean) {
    return Tokens{
        std::llround(std::max(1.0, mean * (1 + kLengthSpread * (2 * random.uniform() - 1))))};
  };
  std::vector<LoggedRequest> requests;
  const std::size_t first = cached ? lanes : 0;
  for (std::size_t i = 0; i < first + lanes * static_cast<std::size_t>(rounds); ++i) {
    LoggedRequest& request = requests.emplace_back(
        LoggedRequest{.prompt = cached ? Tokens{std::llround(point.isl)} : draw(point.isl),
                      .output = i < first ? Tokens{1} : draw(point.osl),
                      .lane = i % lanes,
                      .session = i % lanes,
                      .conversation = i % lanes,
                      .warmup = i < first,
                      .counted = i >= first});
    if (i >= first + lanes) request.after = i - lanes;
    if (i < lanes) continue;
    request.source = i % lanes;
    request.shared = {std::llround(point.isl * point.cached_share)};
  }
  const ServedFigures figures = figures_of(requests, replay(requests, profile));
  const auto mean = [](const std::vector<double>& values) {
    return ratio(std::reduce(values.begin(), values.end()), static_cast<double>(values.size()))
        .value_or(0);
  };
  RunCheck check{fmt::format("{:.0f} in, {:.0f} out, {} at once", point.isl, point.osl, lanes),
                 {{"Time per token, ms", point.tpot_ms, mean(figures.itl_ms), 0.1}}};
  if (point.ttft_ms > 0)
    check.figures.push_back({"TTFT, ms", point.ttft_ms, mean(figures.ttft_ms), 0.5});
  return check;
}

// Sizes that the points do not show must not limit them.
EngineProfile sized_for(const std::vector<PublishedPoint>& points, const StatedProfile& stated,
                        std::vector<std::string>& notes) {
  EngineProfile profile = stated.base;
  const auto workers = static_cast<double>(profile.workers);
  const std::optional<Tokens> capacity = capacity_shown(points, workers);
  Tokens longest;
  profile.fitted_context = {};
  for (const PublishedPoint& point : points) {
    const std::int64_t lanes = std::llround(std::ceil(point.concurrency / workers));
    longest = std::max(longest, longest_context(point));
    profile.fitted_context = std::max(profile.fitted_context, Tokens{std::llround(point.isl)});
    profile.max_num_seqs = std::max({profile.max_num_seqs, 2 * lanes, std::int64_t{1024}});
    profile.kv_capacity.n = std::max(profile.kv_capacity.n, lanes * longest_context(point).n);
  }
  profile.max_num_batched_tokens.n = std::max(
      profile.max_num_batched_tokens.n, 2 * profile.max_num_seqs * (profile.draft_length + 1));
  profile.kv_capacity = capacity.value_or(profile.kv_capacity);
  profile = stated.over(profile);
  make_room_for(longest, stated, profile);
  if (stated.fixes("kv_capacity")) return profile;
  notes.emplace_back(capacity
                         ? "kv_capacity is estimated from the queue at the largest load."
                         : "kv_capacity is not fitted: no point shows a queue. Set it from the "
                           "server's start-up log.");
  return profile;
}

}  // namespace

Calibration calibrate_on_points(const std::vector<Path>& inputs, const StatedProfile& stated) {
  Calibration result;
  const std::vector<PublishedPoint> points = read_points(inputs, result.notes);
  const PointFit fit{points, sized_for(points, stated, result.notes)};
  std::vector<double> misses(points.size(), 1);
  // The steady state is not quite what the engine does, and one replay shows by how much.
  const EngineProfile first = fit.fit(misses);
  for (std::size_t i = 0; i < points.size(); ++i) {
    misses[i] = std::clamp(1 + check_point(points[i], first).figures.front().error(), 0.8, 1.25);
  }
  result.profile = stated.over(fit.fit(misses));
  result.profile.fitted_batch = 0;
  std::vector<RunCheck> checks;
  for (const PublishedPoint& point : points) {
    checks.push_back(check_point(point, result.profile));
    result.profile.fitted_batch =
        std::max<std::int64_t>(result.profile.fitted_batch, std::llround(fit.batch(point)));
  }
  result.notes.insert(
      result.notes.begin(),
      fmt::format("Fitted to {}.", count_text(std::ssize(points), "published point")));
  if (points.size() < 4) {
    result.notes.emplace_back(
        "So few points leave the costs open: add some at other concurrencies and lengths.");
  }
  if (std::ranges::max(points, {}, &PublishedPoint::ttft_ms).ttft_ms == 0) {
    result.notes.emplace_back(
        "Warning: no point has a TTFT, so the profile's is a guess. Its column is ttft_ms.");
  }
  result.profile.fitted_miss = largest_miss(checks);
  std::ranges::move(check_lines(checks, "Point"), std::back_inserter(result.notes));
  return result;
}

}  // namespace reprise
