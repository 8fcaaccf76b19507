// Kernel stamps, batched reads and the limits of a late client, in virtual time.
#include <gtest/gtest.h>

#include <set>

#include "replay/wire/arrival_clock.hpp"
#include "replay/wire/batch_reads.hpp"
#include "replay/wire/timeouts.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;

constexpr Duration kWallAtStart = 480'000h;

TEST(ArrivalClock, AStampGivesTheArrivalHoweverLateTheRead) {
  ArrivalClock clock{kWallAtStart, Time{}};
  EXPECT_EQ(clock.arrival(kWallAtStart + 2s, kWallAtStart + 5s, Time{5s}), Time{2s});
  EXPECT_EQ(clock.arrival(std::nullopt, kWallAtStart + 6s, Time{6s}), Time{6s});
}

TEST(ArrivalClock, AStampFromBeforeAStepOfTheWallClockIsNeverTooEarly) {
  for (const Duration step : {Duration{-1h}, Duration{-1s}, Duration{1s}, Duration{1h}}) {
    ArrivalClock clock{kWallAtStart, Time{}};
    const Duration wall = kWallAtStart + step;  // The step comes at 4 s.
    EXPECT_EQ(clock.arrival(kWallAtStart + 3s, wall + 5s, Time{5s}), Time{5s});
    EXPECT_EQ(clock.arrival(kWallAtStart + 3s, wall + 6s, Time{6s}), Time{6s});
    EXPECT_EQ(clock.arrival(wall + 7s, wall + 8s, Time{8s}), Time{7s});
  }
}

// A reply whose events come every 10 ms from 100 ms on, as it stands at `now`.
Reply paced_reply(Time now, std::size_t most_events) {
  const std::size_t gaps = std::min<std::size_t>((now - Time{100ms}) / 10ms, most_events - 1);
  return {.first_token = Time{100ms},
          .first_answer = Time{100ms},
          .last_token = Time{100ms} + 10ms * gaps,
          .gaps_us = std::vector<std::uint32_t>(gaps, 10'000)};
}

struct PacedReading {
  int reads = 1;
  Duration delay;  // From the last event to its read.
};

PacedReading read_paced(BatchPacer& pacer, Tokens planned, std::size_t events) {
  PacedReading reading;
  for (Time now{100ms};; ++reading.reads) {
    const Reply reply = paced_reply(now, events);
    const Time last = reply.last_token.value_or(now);
    if (reply.gaps_us.size() + 1 == events) {
      pacer.learn(reply, planned);
      reading.delay = now - last;
      return reading;
    }
    now = pacer.next_read(reply, planned, now).value_or(last + 10ms);
  }
}

TEST(BatchPacer, ReadsTheMiddleInBatchesAndThePlannedEndAtOnce) {
  BatchPacer pacer;
  const PacedReading reading = read_paced(pacer, Tokens{1000}, 1000);
  EXPECT_LT(reading.reads, 140);
  EXPECT_EQ(reading.delay, 0ms);
  EXPECT_EQ(read_paced(pacer, Tokens{20}, 20).reads, 20);
}

TEST(BatchPacer, AnEarlyEndWaitsBrieflyAndOnlyUntilItIsExpected) {
  for (std::size_t events = 10; events < 500; events += 7) {
    BatchPacer pacer;
    const Duration latency = 90ms + 10ms * events;
    EXPECT_LE(read_paced(pacer, Tokens{1000}, events).delay,
              std::min<Duration>(100ms, latency / 4));
    EXPECT_EQ(read_paced(pacer, Tokens{1000}, events).delay, 0ms);
  }
}

TEST(BatchPacer, TheEndOfReasoningIsMissedByAtMostAHundredth) {
  for (const Time now : {Time{1s}, Time{5s}}) {
    Reply reply = paced_reply(now, 1000);
    reply.first_answer.reset();
    EXPECT_LE(BatchPacer{}.next_read(reply, Tokens{1000}, now).value_or(now) - now,
              now.time_since_epoch() / 100);
  }
}

TEST(GapSample, HoldsOneOfEach16RequestsAndDependsOnTheSeed) {
  std::set<std::vector<std::uint64_t>> samples;
  for (const std::uint64_t seed : {1, 2, 2}) {
    std::vector<std::uint64_t> sample;
    for (std::uint64_t number = 0; number < 160; ++number) {
      if (in_gap_sample(seed, number)) sample.push_back(number);
    }
    EXPECT_EQ(sample.size(), 10U);
    samples.insert(sample);
  }
  EXPECT_EQ(samples.size(), 2U);
}

TEST(Timeouts, StartAgainOnceIfTheClientSleptThroughThemWithTheRequestUnsent) {
  const Timeouts timeouts{.connect = 2s};
  RequestClock clock{.connecting_since = Time{}};
  EXPECT_FALSE(restart_if_client_late(clock, {}, Time{2s}, Time{2001ms}));
  EXPECT_FALSE(restart_if_client_late(clock, {.uploaded = Time{1s}}, Time{2s}, Time{5s}));
  EXPECT_TRUE(restart_if_client_late(clock, {}, Time{2s}, Time{5s}));
  EXPECT_EQ(next_deadline(timeouts, clock).at, Time{7s});
  EXPECT_FALSE(restart_if_client_late(clock, {}, Time{7s}, Time{9s}));
}

}  // namespace
}  // namespace reprise
