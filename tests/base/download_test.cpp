#include "base/download.hpp"

#include <gmock/gmock.h>

namespace reprise {
namespace {

using namespace std::chrono_literals;

// In seconds, against a server that always answers so.
std::vector<std::int64_t> waits_after(const Download& answer) {
  std::vector<std::int64_t> waits;
  Backoff backoff;
  while (const auto wait = backoff.wait_after(answer)) waits.push_back(wait->count());
  return waits;
}

TEST(Backoff, DoublesItsWaitForFiveRetries) {
  for (const int status : {408, 429, 500, 503}) {
    EXPECT_THAT(waits_after({.status = status}), testing::ElementsAre(1, 2, 4, 8, 8));
  }
  EXPECT_THAT(waits_after({.broke_off = true}), testing::SizeIs(5));
}

TEST(Backoff, TakesAnAnswerOrAServerOutOfReachAsFinal) {
  for (const int status : {0, 200, 401, 404}) {
    EXPECT_THAT(waits_after({.status = status}), testing::IsEmpty());
  }
}

TEST(Backoff, WaitsAsLongAsAskedUpToFiveMinutesInAll) {
  EXPECT_THAT(waits_after({.status = 429, .retry_after = 120s}), testing::ElementsAre(120, 120));
  EXPECT_THAT(waits_after({.status = 429, .retry_after = 1h}), testing::IsEmpty());
}

}  // namespace
}  // namespace reprise
