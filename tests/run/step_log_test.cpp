#include "replay/run/simulated/step_log.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "base/random.hpp"

namespace reprise {
namespace {

TEST(StepLog, TellsEachRequestOfAllItsEventsWhoeverJoinsPausesOrOvertakes) {
  using Events = std::pair<std::vector<Time>, std::int64_t>;
  std::map<std::uint64_t, Events> sent;
  std::map<std::uint64_t, Events> told;
  StepLog log{[&](std::uint64_t request, std::span<const Time> times, Tokens tokens) {
    told[request].first.insert(told[request].first.end(), times.begin(), times.end());
    told[request].second += tokens.n;
  }};
  Random random{1};
  std::vector<std::uint64_t> running{0, 1, 2, 3, 4};
  std::uint64_t next = running.size();
  for (int step = 0; step < 5000; ++step) {
    if (random.chance(0.01)) std::swap(running[1], running[3]);
    for (std::uint64_t& request : running) {
      if (random.chance(0.02)) continue;
      const Emission emission{.request = request,
                              .at = Time{Duration{step}},
                              .tokens = {1 + step % 3},
                              .last = random.chance(0.005)};
      log.add(emission);
      sent[request].first.push_back(emission.at);
      sent[request].second += emission.tokens.n;
      if (!emission.last) continue;
      ASSERT_EQ(told[request], sent[request]);
      request = next++;
    }
  }
  log.tell_all();
  EXPECT_GT(next, 50);
  EXPECT_EQ(told, sent);
}

}  // namespace
}  // namespace reprise
