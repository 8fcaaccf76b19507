// Runs that must not pass as good ones, and counts that must not be believed.
#include <gmock/gmock.h>

#include "base/json_fields.hpp"
#include "metrics/summary/repeats.hpp"
#include "metrics/summary/slo.hpp"
#include "tests/metrics/made_up_run.hpp"

namespace reprise {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Each lane makes a request a second: 100 ms to the first token, then 100 tokens/s.
void add_healthy_lanes(MadeUpRun& run, std::size_t lanes) {
  run.info.concurrency = lanes;
  for (Duration at = 0s; at < run.info.window; at += 1s) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      Record& record = run.add(streamed(at, 100ms, 10ms, 90));
      record.play = record.lane = lane;
    }
  }
}

Record& add_unanswered(MadeUpRun& run, std::size_t lane, Duration start, Duration end) {
  Record record{.lane = lane, .due = Time{start}, .planned_in = {1000}, .planned_out = {90}};
  record.reply = {.outcome = Outcome::cancelled, .start = Time{start}, .end = Time{end}};
  return run.add(record);
}

Judgement judged(const MadeUpRun& run, const char* slo) {
  return judge_run(parse_slo(slo), run.summary(), run.folder.path());
}

double good_share(const MadeUpRun& run, const char* slo) {
  return judged(run, slo).goodput.value_or(Goodput{-1}).share;
}

auto not_valid_for(const char* code) { return ElementsAre(Field(&InvalidReason::code, code)); }

TEST(Slo, ARequestThatNeverEndsCountsAgainstTheBoundsThatItHadBroken) {
  MadeUpRun run;
  add_healthy_lanes(run, 2);
  add_unanswered(run, 0, 9500ms, 10s);
  EXPECT_TRUE(judged(run, "p99_ttft<=600ms,p99_interactivity>=50").met);
  EXPECT_EQ(good_share(run, "p99_ttft<=600ms"), 1);
  EXPECT_FALSE(judged(run, "p99_ttft<=200ms").met);
  EXPECT_EQ(judged(run, "p99_ttft<=200ms").unfinished[0], 1);
  EXPECT_DOUBLE_EQ(good_share(run, "p99_ttft<=200ms"), 20.0 / 21);
}

TEST(Slo, AStreamThatIsCutHasBrokenItsSpeedOnceNoEndingCouldMendIt) {
  MadeUpRun run;
  add_healthy_lanes(run, 2);
  Record& slow = run.add(streamed(7s, 100ms, 100ms, 30));  // 2.9 s so far.
  slow.reply.outcome = Outcome::cancelled;
  slow.reply.usage = {};
  slow.planned_out = Tokens{1000};
  EXPECT_EQ(good_share(run, "p90_interactivity>=50"), 1);
  slow.planned_out = Tokens{100};
  EXPECT_DOUBLE_EQ(good_share(run, "p90_interactivity>=50"), 20.0 / 21);
}

TEST(Slo, AServerCannotPassByFailingRequests) {
  MadeUpRun run;
  add_healthy_lanes(run, 5);
  run.add(ended_as(Outcome::failed, 0s));
  EXPECT_FALSE(judged(run, "p90_interactivity>=50").met);
  EXPECT_TRUE(judged(run, "p90_interactivity>=50,error_rate<=5%").met);
}

TEST(Slo, AGoodRequestKeepsEveryBoundByItself) {
  MadeUpRun run;
  run.add(streamed(0s, 1s, 20ms, 51));
  EXPECT_EQ(good_share(run, "p90_interactivity>=50,p90_ttft<=1s,p90_e2e_interactivity>=25"), 1);
  EXPECT_EQ(good_share(run, "p90_interactivity>=51,p90_ttft<=1s"), 0);
  EXPECT_EQ(good_share(run, "p90_interactivity>=50,p90_ttft<=999ms"), 0);
  EXPECT_EQ(good_share(run, "e2e_interactivity_p90>=26"), 0);
}

TEST(Slo, GoodputWithoutUsageGoesByTheEstimates) {
  MadeUpRun run;
  run.add(streamed(0s, 100ms, 100ms, 20)).reply.usage = {};
  EXPECT_EQ(good_share(run, "p90_interactivity>=50"), 0);
  EXPECT_EQ(judged(run, "p90_interactivity>=5").goodput.value_or(Goodput{}).output_tokens_per_s, 2);
}

TEST(Validity, LanesThatWaitOutTheWindowAreNoConcurrency) {
  MadeUpRun run{200s};
  add_healthy_lanes(run, 6);
  run.info.concurrency = 16;
  for (std::size_t lane = 6; lane < 16; ++lane) add_unanswered(run, lane, 0s, 201s);
  const Summary summary = run.summary();
  EXPECT_THAT(summary.invalid_reasons, not_valid_for("requests_stalled"));
  EXPECT_THAT(summary.warnings, Contains(HasSubstr("10 of 16 lanes")));
  EXPECT_FALSE(judged(run, "p90_ttft<=1s").met);
  EXPECT_DOUBLE_EQ(good_share(run, "p90_interactivity>=50"), 1200.0 / 1210);
}

TEST(Validity, LanesThatAreServedOnlyAfterTheWindowWereLostToo) {
  MadeUpRun run{60s};
  add_healthy_lanes(run, 1);
  run.info.concurrency = 4;
  for (std::size_t lane = 1; lane < 4; ++lane) run.add(streamed(0s, 60s, 10ms, 90)).lane = lane;
  EXPECT_THAT(run.summary().invalid_reasons, not_valid_for("requests_stalled"));
}

TEST(Validity, StreamsThatFlowToTheEndAreNoHang) {
  MadeUpRun run{5s};
  run.add(streamed(0s, 100ms, 100ms, 20));
  run.add(streamed(2s, 100ms, 100ms, 30)).reply.outcome = Outcome::cancelled;
  EXPECT_TRUE(run.summary().valid());
  EXPECT_THAT(run.summary().warnings, Each(Not(HasSubstr("hung"))));
}

TEST(Validity, AServerThatHangsLateIsWarnedOf) {
  MadeUpRun run{92s};
  add_healthy_lanes(run, 1);
  run.info.window = 100s;
  run.info.profiling_end = Time{101s};
  add_unanswered(run, 0, 92s, 101s);
  EXPECT_TRUE(run.summary().valid());
  EXPECT_THAT(run.summary().warnings, Contains(HasSubstr("may have hung")));
}

TEST(Validity, MoreThanATenthOfFailuresIsNotValidWhateverTheThreshold) {
  MadeUpRun run;
  add_healthy_lanes(run, 1);
  run.add(ended_as(Outcome::failed, 0s));
  EXPECT_TRUE(run.summary().valid());
  run.add(ended_as(Outcome::failed, 0s));
  EXPECT_THAT(run.summary().invalid_reasons, not_valid_for("too_many_failures"));
  EXPECT_FALSE(judged(run, "error_rate<=90%").met);
  EXPECT_FALSE(summarize_runs({run.save()}).headline.ttft_p50_ms.value);
}

TEST(Validity, CutPromptsAreToldFromAnotherTokenizer) {
  MadeUpRun run;
  add_healthy_lanes(run, 1);
  for (Record& record : run.records) record.reply.usage.prompt = Tokens{800};
  EXPECT_TRUE(run.summary().valid());
  run.info.tokenizer_name = "server";
  EXPECT_THAT(run.summary().invalid_reasons, not_valid_for("prompts_truncated"));
  run.info.tokenizer_name = "builtin";
  for (int i = 0; i < 3; ++i) run.records[i].planned_in = Tokens{2000};
  EXPECT_THAT(run.summary().invalid_reasons, not_valid_for("prompts_truncated"));
  for (Record& record : run.records) record.planned_in = Tokens{2000};
  EXPECT_THAT(summary_screen(run.summary()), HasSubstr("60.0% fewer prompt tokens"));
}

TEST(Validity, RecordsCutAtALineEndAreFoundAndTheWholeSummaryIsKept) {
  for (const bool counted : {true, false}) {  // Earlier releases did not count their records.
    MadeUpRun run;
    add_healthy_lanes(run, 1);
    if (counted) run.info.records = run.records.size();
    const Path& folder = run.folder.path();
    write_summary(folder, run.summary());
    const std::string whole = read_file(folder / kSummaryFile);
    run.records.pop_back();
    for (int again = 0; again < 2; ++again) {
      EXPECT_THAT(run.summary().invalid_reasons, not_valid_for("records_incomplete"));
      write_summary(folder, run.summary());
    }
    EXPECT_EQ(read_file(folder / kWholeSummaryFile), whole);
    EXPECT_FALSE(exists(folder / "profile_export_aiperf.csv"));
  }
}

TEST(Window, CutRequestsAreWarnedOfByTheirShareOfTokens) {
  MadeUpRun run;
  add_healthy_lanes(run, 3);
  run.add(streamed(0s, 100ms, 10ms, 900)).reply.outcome = Outcome::cancelled;
  EXPECT_THAT(run.summary().warnings,
              Contains(HasSubstr("3.2% of requests, with 25.0% of the output")));
}

TEST(Window, AFewRequestsOneAtATimeShowAnIdleServer) {
  MadeUpRun run{120s};
  run.info.concurrency = 8;
  run.info.settings.lanes = RunSettings::Lanes{};
  for (int i = 0; i < 16; ++i) run.add(streamed(i * 7s, 100ms, 10ms, 90));
  EXPECT_THAT(run.summary().warnings, Contains(HasSubstr("only 16 requests")));
}

TEST(Summary, AReplyThatCameInOneReadHasNoItlAnywhere) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 0ms, 5));
  run.add(streamed(0s, 1ms, 10ms, 5));
  run.add(streamed(0s, 1ms, 20ms, 5));
  const Summary summary = run.summary();
  EXPECT_EQ(summary.headline.interactivity_p90.value, 1000 / summary.metric(kItlMetric)->p(90));
  EXPECT_EQ(summary.metric(kItlMetric)->count, 2);
}

TEST(Summary, TokensMadeBeforeTheFirstEventAreWarnedOf) {
  MadeUpRun run;
  Record& record = run.add(streamed(0s, 290ms, 200ms, 2));
  record.reply.usage.completion = record.planned_out = Tokens{40};
  EXPECT_THAT(run.summary().warnings, ElementsAre(HasSubstr("before the clock for ITL began")));
}

TEST(Summary, BatchedStreamsAreLeftOutOfGapsAndStalls) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 10ms, 5));
  run.add(streamed(0s, 1ms, 30ms, 5)).reply.batched = true;
  const Summary summary = run.summary();
  EXPECT_EQ(summary.metric("longest_stall")->max, 10);
  EXPECT_EQ(summary.metric(kGapsMetric)->count, 4);
  EXPECT_EQ(summary.metric(kItlMetric)->max, 30);
  EXPECT_THAT(summary_screen(summary), HasSubstr("read in batches"));
}

TEST(Summary, TheCsvHasTheRowsThatInferenceXCollects) {
  MadeUpRun run;
  add_healthy_lanes(run, 1);
  const std::string csv = summary_csv(summary_json(run.summary()));
  EXPECT_THAT(csv, testing::StartsWith("Metric,avg,min,max,sum,p1,"));
  EXPECT_THAT(csv, HasSubstr("\nTime to First Token (ms),100.00,100.00,100.00,1000.00,"));
  EXPECT_THAT(csv, HasSubstr("\nTotal Token Throughput (tokens/sec),1090.00\n"));
}

TEST(CacheCheck, HitsOnTextThatWasNeverSentAreImpossible) {
  MadeUpRun run;
  add_healthy_lanes(run, 1);
  for (Record& record : run.records) record.reply.usage.cached = Tokens{999};
  EXPECT_EQ(run.summary().headline.cache_hit_ceiling.value, 0.0);
  EXPECT_THAT(run.summary().warnings, ElementsAre(HasSubstr("cannot be prefix hits")));
  for (Record& record : run.records) record.unmarked = Tokens{1000};  // An earlier run sent it.
  EXPECT_THAT(run.summary().warnings, IsEmpty());
}

TEST(CacheCheck, TheCeilingHoldsTheChatTemplateAndALargeOneIsWarnedOf) {
  MadeUpRun run;
  Record& record = run.add(streamed(0s, 1ms, 1ms, 2));
  record.planned_in = Tokens{500};
  record.reply.usage = {.prompt = Tokens{758}, .completion = Tokens{2}, .cached = Tokens{240}};
  EXPECT_THAT(summary_screen(run.summary()), ContainsRegex("observed +31.7%.*ceiling +31.7%"));
  EXPECT_THAT(run.summary().warnings, ElementsAre(HasSubstr("chat template is 34.0%")));
}

TEST(TokenCheck, WhatTheTemplateAddsToEachMessageIsNoDrift) {
  MadeUpRun run;
  for (const int messages : {1, 11, 21}) {
    Record& record = run.add(streamed(0s, 1ms, 1ms, 2));
    record.messages = messages;
    record.reply.usage.prompt = Tokens{1020 + 5 * (messages - 1)};
  }
  EXPECT_THAT(run.summary().warnings, ElementsAre(HasSubstr("more prompt tokens")));
  run.info.chat_template = {20, 5};
  EXPECT_THAT(run.summary().warnings, IsEmpty());
}

TEST(TokenCheck, CountsThatContradictTheReplyAreLeftOut) {
  MadeUpRun run;
  run.add(streamed(0s, 1ms, 10ms, 20)).reply.usage.completion = Tokens{0};
  run.add(streamed(0s, 1ms, 10ms, 20)).reply.usage.cached = Tokens{1001};
  const Summary summary = run.summary();
  EXPECT_EQ(summary.metric(kItlMetric)->count, 2);
  EXPECT_THAT(summary.warnings, Contains(HasSubstr("usage of 2 requests")));
}

}  // namespace
}  // namespace reprise
