// Seeded runs with injected faults: every place that shows a figure shows the same one, and no
// fault makes a verdict better.
#include <gmock/gmock.h>

#include "base/json_fields.hpp"
#include "base/random.hpp"
#include "base/wording.hpp"
#include "metrics/compare/inputs.hpp"
#include "metrics/summary/repeats.hpp"
#include "metrics/summary/run_page.hpp"
#include "metrics/summary/slo.hpp"
#include "replay/studies/cache/cache.hpp"
#include "replay/studies/calibration/calibrate.hpp"
#include "tests/metrics/made_up_run.hpp"

namespace reprise {
namespace {

constexpr std::size_t kFaultLanes = 6;
constexpr Duration kFaultWindow = 8s;
constexpr Duration kFaultDrained = 20s;

struct Faults {
  double hangs = 0;  // Chance for each request, before or after its first token.
  std::size_t stuck_lanes = 0;
  double missing_usage = 0;
  bool omitted_zeros = false;
};

void hang(Reply& reply, bool before_first_token) {
  reply = {.outcome = Outcome::cancelled,
           .start = reply.start,
           .first_token = before_first_token ? std::nullopt : reply.first_token,
           .last_token = before_first_token ? std::nullopt : reply.first_token,
           .end = Time{kFaultDrained}};
}

// One seed gives the same requests, whatever the faults. A lane sends nothing after it hangs.
void fill_run(MadeUpRun& run, std::uint64_t seed, const Faults& faults) {
  run.info.concurrency = kFaultLanes;
  run.info.profiling_end = Time{kFaultDrained};
  for (std::size_t lane = 0; lane < kFaultLanes; ++lane) {
    Random random{mix(seed, lane)};
    Random chance{mix(lane, ~seed)};
    std::size_t turn = 0;
    for (Duration at = 0s; at < kFaultWindow; ++turn) {
      Record& record = run.add(streamed(at, 20ms + from_seconds(random.exponential(0.2)),
                                        5ms + 1us * static_cast<int>(random.below(30'000)),
                                        2 + static_cast<int>(random.below(40))));
      Reply& reply = record.reply;
      at = reply.end.time_since_epoch();
      record.play = record.lane = lane;
      record.trace_id = record.conversation_id = std::to_string(lane);
      record.turn = turn;
      record.planned_in = {1024 + 64 * static_cast<std::int64_t>(turn)};
      record.reusable = {turn > 0 ? record.planned_in.n - 64 : 0};
      reply.usage.prompt = record.planned_in + Tokens{40};
      reply.usage.cached = random.chance(0.5) ? record.reusable : Tokens{};
      reply.finish_reason = "length";
      if (faults.omitted_zeros && reply.usage.cached == Tokens{}) reply.usage.cached.reset();
      if (chance.chance(faults.missing_usage)) reply.usage = {};
      if (lane >= faults.stuck_lanes && !chance.chance(faults.hangs)) continue;
      hang(reply, chance.chance(0.5));
      break;
    }
  }
}

Faults draw_faults(Random& random) {
  return {.hangs = random.chance(0.4) ? 0.02 : 0,
          .stuck_lanes = random.chance(0.2) ? 1 + random.below(3) : 0,
          .missing_usage = random.chance(0.5) ? 0.6 * random.uniform() : 0,
          .omitted_zeros = random.chance(0.5)};
}

TEST(Faults, EveryPlaceShowsTheSameFigure) {
  Random random{1};
  int usable = 0;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    MadeUpRun run{kFaultWindow};
    fill_run(run, seed, draw_faults(random));
    const Summary summary = run.summary();
    const Path& folder = run.folder.path();
    const double speed = summary.headline.interactivity_p90.value.value_or(kUnknown);
    const double hit = summary.headline.cache_hit.value.value_or(kUnknown);

    const Json json = try_parse_json(summary_json(summary));
    EXPECT_DOUBLE_EQ(1000 / json[kItlMetric]["p90"].get<double>(), speed);
    EXPECT_DOUBLE_EQ(json["overall_usage_prompt_cache_read_pct"]["avg"], 100 * hit);
    EXPECT_GE(summary.headline.cache_hit_ceiling.value, hit);
    for (const std::string& shown :
         {summary_screen(summary), read_file(write_run_page(folder, summary))}) {
      for (const Figure& figure : {Figure{speed}, summary.headline.e2e_interactivity_p90}) {
        EXPECT_THAT(shown, testing::HasSubstr(figure_text(figure.value)));
      }
      EXPECT_THAT(shown, testing::HasSubstr(figure_text(100 * hit)));
    }
    const CacheStudyResult cache = study_cache({.run = folder, .capacities = {Tokens{1000}}});
    EXPECT_DOUBLE_EQ(cache.observed.value_or(ObservedCache{}).hit_rate, hit);

    const Judgement judgement = judge_run(parse_slo("p90_interactivity>=1"), summary, folder);
    if (summary.counts.cancelled == 0) {
      EXPECT_EQ(judgement.figures[0].value, speed);
    }
    Configuration compared;
    add_run(compared, summary, "run");
    const std::optional<double> mean = summarize_runs({folder}).headline.interactivity_p90.value;
    if (!summary.usable()) {
      EXPECT_TRUE(!judgement.met && compared.measurements.empty() && !mean);
      continue;
    }
    ++usable;
    EXPECT_EQ(compared.measurements.at(0).interactivity, speed);
    EXPECT_EQ(mean, speed);
  }
  EXPECT_THAT(usable, testing::AllOf(testing::Gt(5), testing::Lt(20)));
}

TEST(Faults, OmittedZerosChangeNothing) {
  MadeUpRun whole{kFaultWindow};
  MadeUpRun omitting{kFaultWindow};
  fill_run(whole, 1, {});
  fill_run(omitting, 1, {.omitted_zeros = true});
  EXPECT_EQ(summary_json(omitting.summary()), summary_json(whole.summary()));
  EXPECT_EQ(read_file(write_run_page(omitting.save(), omitting.summary())),
            read_file(write_run_page(whole.save(), whole.summary())));
  EXPECT_EQ(calibrate({omitting.save()}, {}).profile, calibrate({whole.save()}, {}).profile);
}

TEST(Faults, NoneMakesAVerdictBetter) {
  Random random{2};
  int spoiled = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    MadeUpRun healthy{kFaultWindow};
    MadeUpRun faulty{kFaultWindow};
    fill_run(healthy, seed, {});
    fill_run(faulty, seed, draw_faults(random));
    const Summary before = healthy.summary();
    const Summary after = faulty.summary();
    // Bounds near the true values, so that either verdict occurs.
    for (const char* typed : {"p90_interactivity>=31", "p90_ttft<=480ms", "p99_latency<=1.5s",
                              "p90_e2e_interactivity>=15"}) {
      const Judgement without = judge_run(parse_slo(typed), before, healthy.folder.path());
      const Judgement with = judge_run(parse_slo(typed), after, faulty.folder.path());
      EXPECT_LE(with.met, without.met) << typed;
      EXPECT_LE(with.goodput.value_or(Goodput{}).output_tokens_per_s,
                without.goodput.value_or(Goodput{}).output_tokens_per_s)
          << typed;
      spoiled += without.met && !with.met ? 1 : 0;
    }
  }
  EXPECT_GT(spoiled, 10);
}

}  // namespace
}  // namespace reprise
