#include "replay/run/workload/load_notes.hpp"

#include <gmock/gmock.h>

#include "tests/schedule/rig.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Each lane starts in the pause of 1,000 s. Requests take 4 s in all, and the other pause is 96 s.
struct IdleCaps : testing::Test {
  IdleCaps() {
    workload.concurrency = 4;
    workload.lanes.warmup_per_lane = 0;
    workload.window.length = 120s;
  }

  // When each lane sends its first measured request, in seconds.
  std::string first_sends() const {
    const Timeline run = drive(*make_schedule(corpus, workload), taking(200));
    return run.of(Phase::profiling, [](const Send&) { return true; });
  }

  Corpus corpus{.plans = {plan_of({{0, 1}, {1001, 1}, {1098, 2}})}};
  WorkloadSettings workload = agentx_workload();
};

TEST_F(IdleCaps, ThoseOfAgentXDrawNoWarning) {
  EXPECT_THAT(load_notes(corpus, workload), IsEmpty());
}

TEST_F(IdleCaps, AShortOneIsExplainedInAgentsAndInLanes) {
  workload.lanes.play_idle_cap = 8s;  // A play takes 20 s, for 400 s under AgentX and 1,100 s.
  EXPECT_THAT(load_notes(corpus, workload),
              ElementsAre(AllOf(HasSubstr("--trace-idle-gap-cap-seconds 8 removes 98.5%"),
                                HasSubstr("about 220"), HasSubstr("or of 80"))));
}

TEST_F(IdleCaps, EveryFlagThatRemovesThinkTimeIsNamed) {
  workload.lanes.system_idle_cap = 1s;
  EXPECT_THAT(load_notes(corpus, workload),
              ElementsAre(HasSubstr("--system-idle-gap-cap-seconds 1")));
  workload.lanes.pace.turn_delay_cap = 1s;
  EXPECT_THAT(load_notes(corpus, workload),
              ElementsAre(HasSubstr("--inter-turn-delay-cap-seconds 1")));
  workload.lanes.pace.no_waits = true;
  EXPECT_THAT(load_notes(corpus, workload),
              ElementsAre(HasSubstr("--ignore-trace-delays removes 100")));
}

TEST_F(IdleCaps, AShortOneStartsTheLanesOneByOneExceptUnderAScenario) {
  workload.lanes.play_idle_cap = 20s;
  workload.lanes.start = {0.1, 0.1};
  corpus.plans = {plan_of({{0}, {100}, {1000}}), plan_of({{0}, {5000}}), plan_of({{0}, {5000}}),
                  plan_of({{0}, {5000}})};
  EXPECT_EQ(first_sends(), "0.1@0 0.1@5 0.1@10 0.1@15");
  workload.scenario = "agentx";
  EXPECT_EQ(first_sends(), "0.1@0 0.1@20 0.1@20 0.1@20");
  EXPECT_THAT(load_notes(corpus, workload).back(), HasSubstr("all waiting lanes at once"));

  workload.scenario.clear();
  workload.lanes.play_idle_cap = 300s;
  EXPECT_EQ(first_sends(), "0.1@0");
}

TEST(LoadNotes, SayHowManyTracesAreLeftOut) {
  const Trace trace{.id = "t", .entries = {Request{.model = "m", .in = {8}, .out = {1}}}};
  const WorkloadSettings workload = agentx_workload();
  const RunInfo info =
      describe_run(make_corpus(std::vector(1000, trace), workload.limits), workload);
  EXPECT_EQ(info.traces_not_loaded, 607U);
  EXPECT_THAT(info.notes, ElementsAre(AllOf(HasSubstr("393 of 1,000"),
                                            HasSubstr("--num-dataset-entries none"))));
}

}  // namespace
}  // namespace reprise
