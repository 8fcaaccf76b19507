#include "replay/engine/calibration.hpp"

#include <gtest/gtest.h>

#include "replay/engine/engine.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;

// Uncached requests of varied sizes, `pause` apart on average.
std::vector<SeenRequest> watch_engine(const EngineProfile& profile, Duration pause) {
  Engine engine{profile, 1};
  Random random{7};
  std::vector<SeenRequest> seen;
  Time now;
  for (std::uint64_t id = 0; id < 120; ++id) {
    now += from_seconds(random.exponential(to_seconds(pause)));
    const Tokens prompt{100 + static_cast<std::int64_t>(random.below(20'000))};
    const Tokens output{1 + static_cast<std::int64_t>(random.below(200))};
    BlockKeys keys;
    keys.append(id, whole_blocks(prompt, profile.block_size));
    engine.submit(now, {id, keys, prompt, output});
    seen.push_back({.start = now, .prompt = prompt, .output = output});
  }
  std::vector<Emission> emissions;
  engine.advance(now + 1h, emissions);
  std::vector<std::optional<Time>> last(seen.size());
  for (const Emission& emission : emissions) {
    if (const auto before = std::exchange(last[emission.request], emission.at)) {
      seen[emission.request].gaps_us.push_back((emission.at - *before) / 1us);
    } else {
      seen[emission.request].first_token = emission.at;
    }
  }
  return seen;
}

TEST(Calibration, RecoversTheCostsOfAnEngineFromItsReplies) {
  const EngineProfile truth{.max_num_seqs = 8,
                            .step_ms = 11,
                            .prefill_us_per_token = 40,
                            .prefill_ns_per_pair = 2,
                            .decode_us_per_token = 900,
                            .decode_ns_per_pair = 50,
                            .request_ms = 20};
  std::vector<BusyPeriod> periods = busy_periods(watch_engine(truth, 6s), {});
  // A standing queue, in which some prefill is always under way.
  const std::vector<BusyPeriod> loaded = busy_periods(watch_engine(truth, 500ms), {});
  periods.insert(periods.end(), loaded.begin(), loaded.end());

  const CostFit fit = fit_costs(periods, {});
  EXPECT_LT(fit.error, 0.03);
  for (const auto price : {&EngineProfile::step_ms, &EngineProfile::prefill_us_per_token,
                           &EngineProfile::prefill_ns_per_pair, &EngineProfile::decode_us_per_token,
                           &EngineProfile::decode_ns_per_pair}) {
    EXPECT_NEAR(fit.profile.*price / truth.*price, 1, 0.15) << to_yaml(fit.profile);
  }
  EXPECT_EQ(fit.profile.draft_ms_per_token, EngineProfile{}.draft_ms_per_token);
}

TEST(Calibration, TellsTheCostOfAMixedStepFromThatOfItsPrefill) {
  const EngineProfile truth{.max_num_batched_tokens = {2048}, .mixed_ms = 40};
  const CostFit fit =
      fit_costs(busy_periods(watch_engine(truth, 2s), truth), {.max_num_batched_tokens = {2048}});
  EXPECT_NEAR(fit.profile.mixed_ms, 40, 4);
  EXPECT_NEAR(fit.profile.prefill_us_per_token + fit.profile.prefill_ms / 2.048, 15, 1.5);
}

TEST(Calibration, ALongPromptInABurstIsAPeriodOfItsOwnUnlessItWasOvertaken) {
  for (const auto& [second_done, periods] : {std::pair{2s, 3U}, {4s, 2U}}) {
    const std::vector<SeenRequest> burst{{Time{1ms}, Time{1s}, {}, {200'000}, {}, {1}},
                                         {Time{2ms}, Time{second_done}, {}, {200'000}, {}, {1}},
                                         {Time{3ms}, Time{3s}, {}, {200'000}, {}, {1}}};
    EXPECT_EQ(busy_periods(burst, {}).size(), periods);
  }
}

TEST(Calibration, AStepsAcceptedTokensAreOneStepHoweverTheyAreSent) {
  using Gaps = std::vector<std::uint32_t>;
  for (const Gaps& gaps : {Gaps{9000, 9000}, {9000, 0, 0, 9000, 0, 0}, {9000, 5, 5, 9000, 5, 5}}) {
    Work work;
    for (const BusyPeriod& period : busy_periods({{{}, Time{1s}, gaps, {100}, {}, {7}}},
                                                 {.draft_length = 3, .acceptance_length = 3})) {
      add_work(work, period.work, 1);
    }
    EXPECT_DOUBLE_EQ(work.steps, 1 + 2);
  }
}

TEST(Calibration, FirstTokensThatArriveALittleApartShareAStep) {
  std::vector<SeenRequest> burst;
  for (const Duration at : {200ms, 201ms, 203ms, 300ms, 302ms}) {
    burst.push_back({.first_token = Time{at}, .prompt = {100}, .output = {1}});
  }
  Work work;
  for (const BusyPeriod& period : busy_periods(burst, {})) add_work(work, period.work, 1);
  EXPECT_EQ(work.steps, 2);
  EXPECT_EQ(work.prefill_tokens, 500);
}

}  // namespace
}  // namespace reprise
