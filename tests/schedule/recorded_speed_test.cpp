#include "replay/schedule/recorded_speed.hpp"

#include <gmock/gmock.h>

#include "replay/schedule/idle_time.hpp"
#include "tests/schedule/rig.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;

TEST(RecordedSpeed, ATurnTakesItsRecordedLatencyOrTheStandIn) {
  const std::vector<Plan> plans{plan_of({{0, 3}, {5}, {6, 1}})};
  const auto schedule = make_lane_schedule(plans, {.start = {0, 0}}, {.length = 1h});
  std::vector<Duration> due;
  drive_at_recorded_speed(plans, *schedule, 2s, [&](const Send& send) {
    due.push_back(send.due.time_since_epoch());
    return due.size() < 4;
  });
  EXPECT_THAT(due, testing::ElementsAre(0s, 5s, 8s, 9s));
}

TEST(IdleTime, APlayIsIdleOnlyWhileNoneOfItsConversationsHasARequestInFlight) {
  Plan plan = plan_of({{0, 2}, {50, 1}, {54, 1}});
  add_child(plan, {.start = 1s}, {{1, 29}});
  const IdleTime time{{&plan, 1}};
  EXPECT_EQ(time.busy(), 32);
  EXPECT_EQ(time.idle(), 23);
  EXPECT_EQ(time.idle(5s), 8);
}

}  // namespace
}  // namespace reprise
