// The expected files are the reference harness's own output: see tools/parity_fixtures.py.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/json.hpp"
#include "replay/run/workload/workload.hpp"
#include "tests/schedule/rig.hpp"

namespace reprise {
namespace {

const Path kParity{"tests/fixtures/parity"};

void round_to_microseconds(Json& ms) {
  if (!ms.is_null()) ms = std::llround(ms.get<double>() * 1000);
}

// One line for each turn and group, since the order of conversations and of waits means nothing.
std::set<std::string> plan_lines(Json plan) {
  std::set<std::string> lines{to_text(plan["peak_context"])};
  for (Json& conversation : plan["conversations"]) {
    int index = 0;
    for (Json& turn : conversation["turns"]) {
      round_to_microseconds(turn["t_ms"]);
      round_to_microseconds(turn["delay_ms"]);
      std::sort(turn["waits_for"].begin(), turn["waits_for"].end());
      lines.insert(to_text({conversation["id"], index++, turn}));
    }
  }
  for (Json& group : plan["groups"]) {
    round_to_microseconds(group["start_ms"]);
    lines.insert(to_text(group));
  }
  return lines;
}

TEST(Parity, PlansAreThoseOfTheReferenceHarness) {
  int traces = 0;
  for (const auto& entry : std::filesystem::directory_iterator{kParity / "traces"}) {
    const Plan plan = load_corpus({entry.path()}).plans.at(0);
    const Json expected = read_json_file(kParity / "plans" / entry.path().filename());
    EXPECT_THAT(plan_lines(try_parse_json(plan_json(plan, {"A", "B"}))),
                testing::ContainerEq(plan_lines(expected)));
    ++traces;
  }
  EXPECT_EQ(traces, 7);
}

TEST(Parity, WarmupTurnsAreThoseOfTheReferenceHarness) {
  WorkloadSettings workload = agentx_workload();
  workload.scenario = "agentx";
  workload.inputs = {kParity / "traces"};
  workload.concurrency = 42;
  workload.lanes.warmup_per_lane = 1;
  workload.window.length = std::chrono::seconds{1};
  const Corpus corpus = load_workload(workload);

  std::multiset<std::string> sent;
  for (const Send& send : drive(*make_schedule(corpus, workload), taking(0.05)).sends) {
    if (send.phase != Phase::warmup) continue;
    const Conversation& conversation =
        corpus.plans[send.plan].conversations[send.turn.conversation];
    sent.insert(to_text(Json::array({conversation.id, send.turn.turn})));
  }
  std::multiset<std::string> expected;
  for (const Json& row : read_json_file(kParity / "warmup.json")) expected.insert(to_text(row));
  EXPECT_THAT(sent, testing::ContainerEq(expected));
}

}  // namespace
}  // namespace reprise
