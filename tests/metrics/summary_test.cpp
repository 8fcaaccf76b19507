#include "metrics/summary/summary.hpp"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/random.hpp"
#include "tests/metrics/made_up_run.hpp"

namespace reprise {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Json json_of(const Summary& summary) { return Json::parse(summary_json(summary)); }

std::vector<std::string> reason_codes(const MadeUpRun& run) {
  std::vector<std::string> codes;
  for (const InvalidReason& reason : run.summary().invalid_reasons) codes.push_back(reason.code);
  return codes;
}

TEST(GapPool, CountingGivesWhatSortingGives) {
  Random random{1};
  for (const std::size_t count : {1, 2, 3, 10, 101, 1000}) {
    std::vector<std::uint32_t> gaps;
    std::vector<double> ms;
    while (gaps.size() < count) {
      gaps.push_back(random.chance(0.1) ? 1'000'000 + random.below(9'000'000) : random.below(40));
      ms.push_back(gaps.back() / 1000.0);
    }
    std::sort(ms.begin(), ms.end());
    GapPool pool;
    pool.add(gaps);
    const Distribution counted = pool.describe_ms().value();
    const Distribution sorted = describe(ms);
    EXPECT_THAT(counted.percentiles,
                testing::Pointwise(testing::DoubleNear(1e-6), sorted.percentiles));
    EXPECT_NEAR(counted.deviation, sorted.deviation, 1e-6);
    EXPECT_EQ(counted.min, sorted.min);
    EXPECT_EQ(counted.max, sorted.max);
  }
}

TEST(Summary, InteractivityIsTheInverseOfTheSlowTailOfFullResponseItl) {
  MadeUpRun run;
  run.add(streamed(0s, 100ms, 10ms, 11));
  run.add(streamed(0s, 200ms, 20ms, 11)).reply.end += 100ms;  // 30 ms per token in full.
  run.add(streamed(0s, 400ms, 0ms, 1));                       // Has no ITL.
  const Summary summary = run.summary();
  EXPECT_NEAR(*summary.headline.interactivity_p90.value, 1000 / 28.0, 1e-9);
  EXPECT_NEAR(*summary.headline.ttft_p90_ms.value, 360, 1e-9);
  EXPECT_NEAR(summary.metric("inter_token_latency")->deviation, 5, 1e-9);
  EXPECT_EQ(summary.metric("inter_chunk_latency")->count, 20);
}

TEST(Summary, EachThroughputHasItsOwnSpanOfTime) {
  MadeUpRun run;
  run.info.profiling_end = Time{20s};
  run.info.chips = 4;
  run.add(streamed(2s, 1s, 10ms, 101));
  Reply& last = run.add(streamed(4s, 1s, 10ms, 101)).reply;
  last.last_event = Time{7s};
  last.end = Time{8s};
  const Json json = json_of(run.summary());
  EXPECT_DOUBLE_EQ(json["reprise"]["headline"]["total_tokens_per_s"]["value"], 2202 / 5.0);
  EXPECT_DOUBLE_EQ(json["reprise"]["per_chip"]["output_tokens_per_s"], 202 / 5.0 / 4);
  EXPECT_DOUBLE_EQ(json["total_token_throughput"]["avg"], 2202 / 20.0);
  EXPECT_DOUBLE_EQ(json["benchmark_duration"]["avg"], 4);
  EXPECT_EQ(json["end_time"], "1970-01-01T00:00:20.000000+00:00");
}

TEST(Summary, OnlySuccessesOfTheProfilingPhaseAreMeasured) {
  MadeUpRun run;
  run.add(streamed(0s, 900ms, 1ms, 2)).phase = Phase::warmup;
  Record& success = run.add(streamed(1s, 100ms, 1ms, 2));
  success.ideal_hits = Blocks{12};
  success.blocks = Blocks{16};
  for (const Outcome outcome :
       {Outcome::failed, Outcome::empty, Outcome::overflow, Outcome::cancelled}) {
    run.add(ended_as(outcome, 2s)).blocks = Blocks{16};
  }
  const Json json = json_of(run.summary());
  EXPECT_EQ(json["request_count"]["avg"], 1);
  EXPECT_EQ(json["error_request_count"]["avg"], 2);
  EXPECT_EQ(json["completed_request_count"]["avg"], 3);
  EXPECT_EQ(json["context_overflow_count"]["avg"], 1);
  EXPECT_EQ(json["reprise"]["counts"]["cancelled"], 1);
  EXPECT_EQ(json["time_to_first_token"]["avg"], 100);
  EXPECT_EQ(json["theoretical_prefix_cache_hit"],
            (Json{{"unit", "%"}, {"avg", 75}, {"count", 16}, {"sum", 12}}));
}

TEST(Summary, ACacheCountThatNoReplyHasIsUnknown) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 1ms, 2));
  const Summary summary = run.summary();
  EXPECT_EQ(summary.headline.cache_hit.value, std::nullopt);
  EXPECT_THAT(summary_screen(summary), ContainsRegex("Cache hit, observed +unknown"));
  EXPECT_FALSE(json_of(summary).contains("overall_usage_prompt_cache_read_pct"));
}

TEST(Summary, AServerThatEverCountsCachedTokensMeansZeroByLeavingThemOut) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 1ms, 2)).reply.usage.cached = Tokens{800};
  run.records[0].reusable = Tokens{800};
  run.add(streamed(1s, 1ms, 1ms, 2));
  run.add(streamed(2s, 1ms, 1ms, 2)).url = 1;  // This one never does.
  EXPECT_EQ(run.summary().headline.cache_hit.value, 0.4);
  EXPECT_THAT(run.summary().warnings, Contains(HasSubstr("Only some of the servers")));
  run.records[0].phase = Phase::warmup;
  EXPECT_EQ(run.summary().headline.cache_hit.value, 0.0);
}

TEST(Summary, WithoutUsageCountsAreLabelledEstimates) {
  MadeUpRun run;
  Record& record = run.add(streamed(0s, 770ms, 10ms, 24));
  record.planned_out = Tokens{512};
  record.reply.usage = {};
  const Summary summary = run.summary();
  EXPECT_DOUBLE_EQ(*summary.headline.output_tokens_per_s.value, 24);
  EXPECT_THAT(summary_screen(summary), HasSubstr("Output tokens/s (estimate)"));
  EXPECT_FALSE(json_of(summary).contains("output_token_throughput"));
}

TEST(Summary, APublicCorpusIsNamedAsInferenceXCopiesIt) {
  MadeUpRun run;
  run.info.hf_dataset = "owner/traces";
  run.info.traces = 7;
  run.info.settings.public_dataset = "traces_by_name";
  EXPECT_EQ(json_of(run.summary())["metadata"]["dataset"],
            (Json{{"source_type", "public_dataset"},
                  {"loader", "traces_by_name"},
                  {"hf_dataset_name", "owner/traces"},
                  {"hf_split", "train"},
                  {"num_dataset_entries", 7}}));
}

TEST(Validity, ASubmissionNeedsAScenarioAndARealServer) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 1ms, 2));
  EXPECT_TRUE(run.summary().valid());
  EXPECT_EQ(json_of(run.summary())["metadata"]["submission_invalid_reasons"], Json{"no_scenario"});
  run.info.scenario = "agentx";
  EXPECT_EQ(json_of(run.summary())["metadata"]["submission_valid"], true);
  run.info.simulated = true;
  EXPECT_EQ(json_of(run.summary())["metadata"]["submission_valid"], false);
  EXPECT_THAT(summary_screen(run.summary()), HasSubstr("(simulated)"));
}

TEST(Validity, ABrokenLockIsNotValidButIsNoFailure) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 1ms, 2));
  run.info.broken_locks = {"a window of 900 s"};
  EXPECT_THAT(reason_codes(run), ElementsAre("unsafe_override"));
  EXPECT_THAT(summary_screen(run.summary()),
              ContainsRegex("NOT VALID .*requires a window of 900 s"));
  EXPECT_EQ(run.summary().exit_status(), 0);
}

TEST(Validity, OnePercentOfOverflowsIsAllowed) {
  MadeUpRun run;
  for (int i = 0; i < 99; ++i) run.add(streamed(0s, 1ms, 1ms, 2));
  run.add(ended_as(Outcome::overflow, 0s));
  EXPECT_THAT(reason_codes(run), IsEmpty());
  run.add(ended_as(Outcome::overflow, 0s));
  EXPECT_THAT(reason_codes(run), ElementsAre("context_overflow_rate_exceeded"));
}

TEST(Validity, RepliesMustReachTheLastTwentiethOfALongWindow) {
  MadeUpRun run{1000s};
  run.info.scenario = "agentx";
  run.add(streamed(940s, 1s, 8s, 2));
  EXPECT_THAT(reason_codes(run), ElementsAre("insufficient_profile_metric_coverage"));
  EXPECT_EQ(run.summary().exit_status(), 1);
  run.add(streamed(940s, 1s, 9s, 2));
  EXPECT_THAT(reason_codes(run), IsEmpty());
}

TEST(Validity, ARunWithoutSuccessesFailsAndShowsNoFigures) {
  MadeUpRun run;
  run.add(ended_as(Outcome::failed, 0s));
  EXPECT_EQ(run.summary().exit_status(), 1);
  EXPECT_THAT(summary_screen(run.summary()), Not(HasSubstr("TTFT")));
  EXPECT_EQ(json_of(run.summary())["request_count"]["avg"], 0);
}

TEST(Validity, AKilledRunIsRebuiltFromItsWholeLinesAndIsNotValid) {
  MadeUpRun run{3600s};
  run.info.ending = Ending::running;
  run.info.profiling_start = run.info.profiling_end = std::nullopt;
  run.add(streamed(1s, 1s, 10ms, 101));
  run.add(streamed(3s, 1s, 10ms, 101));
  run.save();
  run.folder.write(kRecordsFile, run.lines() + "{\"metadata\":{\"sess");
  const Summary summary = summarize(run.folder.path());
  EXPECT_DOUBLE_EQ(summary.throughput->output_tokens, 202 / 4.0);
  EXPECT_THAT(summary_screen(summary), ContainsRegex("^Partial result.*NOT VALID.*killed"));
  EXPECT_EQ(summary.exit_status(), 1);
}

TEST(Failures, AreGroupedByCauseAndQuotedSafely) {
  MadeUpRun run;
  run.add(ended_as(Outcome::failed, 0s, {500, "http_error", "out of \x1b[2Jmemory"}));
  run.add(ended_as(Outcome::failed, 0s, {500, "http_error", "worker 7 died"}));
  run.add(ended_as(Outcome::failed, 0s, {500, "http_error", "worker 12 died"}));
  const std::string screen = summary_screen(run.summary());
  EXPECT_THAT(screen, HasSubstr("Failures  2 x http_error (HTTP 500): \"worker 7 died\""));
  EXPECT_THAT(screen, HasSubstr("1 x http_error (HTTP 500): \"out of"));
  EXPECT_THAT(screen, Not(HasSubstr("\x1b")));
}

TEST(Failures, EndlessWordingsMakeFewGroupsAndOneScreen) {
  MadeUpRun run;
  for (std::size_t i = 1; i <= 100; ++i) {
    run.add(ended_as(Outcome::failed, 0s, {500, "http_error", std::string(i, 'x')}));
  }
  const Summary summary = run.summary();
  std::int64_t grouped = 0;
  for (const FailureGroup& group : summary.diagnostics.failures) grouped += group.count;
  EXPECT_EQ(grouped, 100);
  EXPECT_EQ(summary.diagnostics.failures.size(), 51);
  EXPECT_LT(std::ranges::count(summary_screen(summary), '\n'), 24);
}

TEST(Client, SaysAtTheTopWhenItWasTheLimit) {
  MadeUpRun run;
  run.add(streamed(1s, 50ms, 1ms, 2));
  run.info.client = ClientLoad{1, 0.3, 1ms, 5ms};
  EXPECT_FALSE(run.summary().client_limited);
  run.info.client->busiest_thread_cpu = 0.97;
  EXPECT_THAT(summary_screen(run.summary()),
              ContainsRegex("client was the limit.*--threads.*P90 interactivity"));
  run.info.client = ClientLoad{1, 0.1, 80ms, 90ms};
  EXPECT_THAT(run.summary().warnings, ElementsAre(HasSubstr("cores that nothing else uses")));
}

TEST(Window, SilenceAfterLostRequestsIsNotValidUnlessMostLanesWereIdle) {
  MadeUpRun run;
  run.add(streamed(0s, 50ms, 1ms, 2));
  run.add(ended_as(Outcome::cancelled, 1s));
  EXPECT_EQ(run.summary().invalid_reasons.at(0).code, "server_fell_silent");
  run.info.concurrency = 64;
  EXPECT_TRUE(run.summary().valid());
}

TEST(Client, LatencyIsAlsoCountedFromTheDueTime) {
  MadeUpRun run;
  run.info.client = ClientLoad{1, 0.01, 1ms, 2ms};
  run.info.settings.fixed_length = {.isl = 1000, .request_rate = 10};
  for (int i = 0; i < 8; ++i) run.add(streamed(i * 500ms, 500ms, 0ms, 1)).due = Time{i * 100ms};
  const Summary summary = run.summary();
  EXPECT_DOUBLE_EQ(summary.metric("request_latency")->max, 500);
  EXPECT_DOUBLE_EQ(summary.metric("request_latency_from_due")->max, 3300);
  EXPECT_FALSE(summary.client_limited);  // They waited for the one lane.
  EXPECT_THAT(summary.warnings, ElementsAre(HasSubstr("after they were due")));
  run.info.settings = {};  // Agents, who wait for no lane.
  EXPECT_TRUE(run.summary().client_limited);
}

TEST(Client, CountsRequestsInFlightConnectionsAndResends) {
  MadeUpRun run;
  run.add(streamed(0s, 5s, 0ms, 1)).reply.connected = Time{4ms};
  run.add(streamed(5s, 9s, 0ms, 1)).reply.resent = true;
  run.add(ended_as(Outcome::cancelled, 2s)).reply.end = Time{12s};
  const Diagnostics found = run.summary().diagnostics;
  EXPECT_DOUBLE_EQ(found.in_flight->mean, 1.8);
  EXPECT_EQ(found.in_flight->peak, 2);
  EXPECT_EQ(found.connections.opened, 1);
  EXPECT_EQ(found.connections.resends, 1);
}

TEST(Window, TokensAreCreditedWhenTheyArrive) {
  // Replies of 10 s follow one another, at four tokens every 100 ms.
  MadeUpRun run{20s};
  run.info.profiling_start = Time{5s};
  run.info.profiling_end = Time{26s};
  for (int i = 0; i < 3; ++i) {
    run.add(streamed(i * 10s, 100ms, 100ms, 100)).reply.usage.completion = Tokens{400};
  }
  run.records[0].phase = Phase::warmup;
  EXPECT_DOUBLE_EQ(run.summary().diagnostics.arrivals->output_tokens_per_s, 40);
  EXPECT_EQ(run.summary().diagnostics.arrivals->finished_after_window, 1);

  run.records[2].reply.outcome = Outcome::cancelled;
  run.records[2].reply.usage = {};
  EXPECT_DOUBLE_EQ(run.summary().diagnostics.arrivals->output_tokens_per_s, 40);
}

TEST(Window, TheLongestStallOfEachStreamIsKept) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 1ms, 5)).reply.gaps_us[2] = 2'000'000;
  run.add(streamed(0s, 1ms, 3ms, 5));
  const Summary summary = run.summary();
  EXPECT_EQ(summary.metric("longest_stall")->min, 3);
  EXPECT_EQ(summary.metric("longest_stall")->max, 2000);
}

TEST(Window, AServerThatSlowsMidwayHasNotSettled) {
  const auto settled = [](std::chrono::microseconds later_gap) {
    MadeUpRun run{20s};
    run.info.concurrency = 6;
    for (int i = 0; i < 120; ++i) {
      Record& record = run.add(streamed(i / 6 * 1s, 50ms, i < 60 ? 10ms : later_gap, 5));
      record.play = record.lane = i % 6;
    }
    return run.summary().diagnostics.settled;
  };
  EXPECT_EQ(settled(10ms), true);
  EXPECT_EQ(settled(20ms), false);
}

TEST(TokenCheck, AllowsForATemplateAndWarnsOfDrift) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 1ms, 2)).reply.usage.prompt = Tokens{1030};
  run.add(streamed(0s, 1ms, 1ms, 2)).reply.usage.prompt = Tokens{1030};
  EXPECT_EQ(run.summary().diagnostics.tokens.fixed_overhead, 30);
  EXPECT_THAT(run.summary().warnings, IsEmpty());
  run.records[1].reply.usage.prompt = Tokens{1230};
  EXPECT_THAT(run.summary().warnings, ElementsAre(HasSubstr("10.0% more prompt tokens")));
}

TEST(TokenCheck, WarnsOfAServerThatIgnoresTheOutputLength) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 1ms, 24)).planned_out = Tokens{512};
  EXPECT_THAT(run.summary().warnings, ElementsAre(ContainsRegex("24 tokens for 512.*ignore_eos")));
  run.records[0].planned_out = Tokens{8};
  EXPECT_THAT(run.summary().warnings, ElementsAre(HasSubstr("max_tokens")));
}

TEST(CacheCheck, RecomputedTokensAreSplitByAgentAndIdleTime) {
  MadeUpRun run;
  const auto add = [&](int depth, std::optional<Duration> idle, int reusable, int cached) {
    Record& record = run.add(streamed(0s, 1ms, 1ms, 2));
    record.agent_depth = depth;
    record.idle = idle;
    record.reusable = Tokens{reusable};
    record.reply.usage.cached = Tokens{cached};
  };
  add(0, 400s, 900, 0);
  add(0, 2s, 900, 920);  // A hit beyond the plan makes up for no miss.
  add(1, std::nullopt, 600, 500);
  const Summary summary = run.summary();
  const CacheCheck& cache = summary.diagnostics.cache;
  EXPECT_DOUBLE_EQ(cache.all.recomputed, 1000);
  EXPECT_EQ(cache.roots.recomputed, 900);
  EXPECT_EQ(cache.subagents.recomputed, 100);
  EXPECT_EQ(cache.by_idle.front().recomputed, 100);
  EXPECT_EQ(cache.by_idle.back().recomputed, 900);
  EXPECT_THAT(summary.warnings, ElementsAre(HasSubstr("reusable: 47.3% against 80.7%")));
  EXPECT_THAT(summary_details(summary), ContainsRegex("Idle: 5 min or more +1 +90.0% +0.0% +900"));
}

}  // namespace
}  // namespace reprise
