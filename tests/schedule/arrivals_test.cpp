#include "replay/schedule/arrivals.hpp"

#include <gtest/gtest.h>

#include <limits>

#include "tests/schedule/rig.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;

std::string all_of(const Timeline& run) {
  return run.of(Phase::profiling, [](const Send&) { return true; });
}

TEST(RecordedSchedule, SendsAtRecordedTimesWhateverTheServerDoes) {
  const std::vector<Plan> plans{plan_of({{100}, {140}}), plan_of({{120}})};
  const Timeline run =
      drive(*make_recorded_schedule(plans, {.speedup = 2}, {.grace = 30min}), taking(500));
  EXPECT_EQ(all_of(run), "0.0@0 0.0@10 0.1@20");
  EXPECT_EQ(run.cancelled, 0U);
  EXPECT_EQ(run.end, Time{520s});
}

TEST(RateSchedule, AServerThatFallsEverFurtherBehindEndsTheRunUnlessRequestsAreHeldBack) {
  const std::vector<Plan> plans{plan_of({{0}})};
  const Timeline open = drive(*make_rate_schedule(plans, {.rate = 1e6}, {.length = 9s}), taking(5));
  EXPECT_EQ(open.sends.size(), kMostInFlight);
  EXPECT_NE(open.status.abort_reason.find("--request-rate"), std::string::npos);

  const Timeline held =
      drive(*make_rate_schedule(plans, {.concurrency = 4, .rate = 1e6}, {.length = 9s}), taking(5));
  EXPECT_EQ(held.sends.size(), 8U);
  EXPECT_EQ(held.status.abort_reason, "");
}

TEST(RecordedSchedule, OnlyTracesThatShareBlocksShareAMarker) {
  std::vector<Plan> plans{plan_of({{0}}), plan_of({{1}}), plan_of({{2}})};
  plans[1].shared_scope = plans[2].shared_scope = "file";
  const Timeline run = drive(*make_recorded_schedule(plans, {}, {}), taking(1));
  EXPECT_NE(run.sends.at(0).cache_scope, run.sends.at(1).cache_scope);
  EXPECT_EQ(run.sends.at(1).cache_scope, run.sends.at(2).cache_scope);
}

TEST(RecordedSchedule, ARequestThatWaitsForALaneKeepsItsDueTime) {
  const std::vector<Plan> plans{plan_of({{0}, {.1}, {.2}, {.3}, {.4}, {.5}, {.6}, {.7}})};
  const Timeline run = drive(*make_recorded_schedule(plans, {.concurrency = 1}, {}), taking(0.5));
  EXPECT_EQ(run.sent_at.at(7) - run.sends.at(7).due, 2800ms);
}

TEST(RateSchedule, AClosedLoopRefillsEachLaneAtOnce) {
  const std::vector<Plan> plans{plan_of({{0}})};
  const Timeline run =
      drive(*make_rate_schedule(plans, {.concurrency = 2}, {.length = 5s}), taking(2));
  EXPECT_EQ(all_of(run), "0.0@0 0.0@0 0.0@2 0.0@2 0.0@4 0.0@4");
  EXPECT_EQ(run.sends.back().due, Time{4s});
  EXPECT_NE(run.sends.at(0).cache_scope, run.sends.at(1).cache_scope);
}

TEST(RateSchedule, PoissonArrivalsKeepTheirRateAndSpread) {
  const std::vector<Plan> plans{plan_of({{0}})};
  const Timeline run = drive(*make_rate_schedule(plans, {.rate = 10}, {.length = 400s}), taking(3));
  EXPECT_NEAR(static_cast<double>(run.sends.size()), 4000, 200);
  double above_mean = 0;
  for (std::size_t i = 1; i < run.sends.size(); ++i) {
    above_mean += run.sent_at[i] - run.sent_at[i - 1] > 100ms ? 1 : 0;
  }
  EXPECT_NEAR(above_mean / static_cast<double>(run.sends.size()), std::exp(-1), 0.03);
}

TEST(RateSchedule, ALostReplyEndsACountedRunOneGraceAfterTheLastThatCame) {
  const std::vector<Plan> plans{plan_of({{0}})};
  const Timeline run =
      drive(*make_rate_schedule(plans, {.concurrency = 2, .requests = 4}, {.grace = 5s}),
            [](const Send& send) { return Answer{send.number == 0 ? 1e6 : 2}; });
  EXPECT_EQ(run.cancelled, 1U);
  EXPECT_EQ(run.end, Time{11s});
}

TEST(RateSchedule, AnInfiniteRateSendsAllAtOnce) {
  const std::vector<Plan> plans{plan_of({{0}})};
  const ArrivalSettings settings{.requests = 3, .rate = std::numeric_limits<double>::infinity()};
  EXPECT_EQ(all_of(drive(*make_rate_schedule(plans, settings, {}), taking(2))),
            "0.0@0 0.0@0 0.0@0");
}

}  // namespace
}  // namespace reprise
