#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <atomic>
#include <cmath>
#include <numeric>

#include "base/random.hpp"
#include "metrics/page/plain.hpp"
#include "replay/studies/sweep/capacity_table.hpp"
#include "replay/studies/sweep/confirm_study.hpp"
#include "replay/studies/sweep/deployment_costs.hpp"
#include "replay/studies/sweep/design_space.hpp"
#include "replay/studies/sweep/sweep_page.hpp"
#include "tests/support/files.hpp"

namespace reprise {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;
using testing::Not;
using testing::Optional;
using testing::ThrowsMessage;

// It streams at 50 tokens/s with `lanes` and a half, within `noise`, and each lane is 1,000
// tokens/s.
SweepSeries serving(Configuration configuration, std::size_t lanes, double noise = 0) {
  const Slo slo = parse_slo("p90_interactivity>=50");
  SweepSeries series{.configuration = std::move(configuration)};
  series.deployment = series.configuration.name;
  for (const std::size_t n : {lanes / 2, lanes, lanes + 1, 2 * lanes}) {
    const double speed = 50 * (static_cast<double>(lanes) + 0.5) / static_cast<double>(n);
    Summary summary{.run = {.concurrency = n, .ending = Ending::completed}};
    summary.headline.interactivity_p90.value = speed;
    summary.headline.total_tokens_per_s.value = 1000.0 * static_cast<double>(n);
    summary.finding = {"queued", "queueing", "They queued.", "Add a worker."};
    summary.stream_finding = {"batch", "a large batch", "The batch was large.", "Try speculation."};
    summary.warnings = {"The cache hit " + std::to_string(n) + "%."};
    const Interval range{speed * (1 - noise), speed * (1 + noise)};
    series.add({"", summary, judge_figures(slo, {{speed, range}, {0}}, true)});
  }
  return series;
}

SweepResult planned(std::vector<SweepSeries> series) {
  return {.slo = parse_slo("p90_interactivity>=50"), .series = std::move(series), .finished = true};
}

std::string answer_of(const SweepResult& result) {
  const CapacityPlan plan = capacity_plan(result);
  return plan_answer(plan, result) + " " + plan_advice(plan, result);
}

TEST(Plan, GivesTheWorkedCostsAndPeople) {
  SweepResult result =
      planned({serving({.name = "today", .chips = 8, .usd_per_chip_hour = 2.5}, 40),
               serving({.name = "offload",
                        .chips = 8,
                        .usd_per_chip_hour = 2.5,
                        .host_memory_gb = 1000,
                        .usd_per_gb_hour = 0.005},
                       100)});
  result.team = {.agent_hours = 3, .peak_factor = 2, .developers = 500};
  const CapacityPlan plan = capacity_plan(result);
  const PlanRow& today = plan.rows[0];
  EXPECT_EQ(today.usd_per_month, 14'600);    // 8 x $2.50 x 730 h
  EXPECT_EQ(today.usd_per_lane_month, 365);  // / 40
  EXPECT_EQ(today.tokens_per_s_per_chip, 5000);
  EXPECT_NEAR(today.usd_per_million_tokens.value_or(0), 0.13889, 1e-5);  // $20 / 144M an hour
  EXPECT_EQ(today.developers, 53);                                       // 40 / (3 / 8 x 2)
  EXPECT_NEAR(today.usd_per_developer_month.value_or(0), 275.47, 0.01);
  EXPECT_EQ(today.replicas, 10);  // Nine serve 477.
  EXPECT_EQ(today.team_usd_per_month, 146'000);
  const PlanRow& offload = plan.rows[1];
  EXPECT_EQ(offload.usd_per_month, 18'250);          // ($20 + 1,000 GB x $0.005) x 730 h
  EXPECT_DOUBLE_EQ(offload.ratio.value_or(0), 2.0);  // 2.5 times the lanes at 1.25 times the cost
  EXPECT_EQ(offload.replicas, 4);
  EXPECT_EQ(answer_of(result),
            "today meets the target with 40 lanes. That is 53 developers, at $275 a month "
            "each; 500 need 10 replicas, $146,000 a month. Change first: offload gives 2.0x the "
            "lanes per dollar.");
}

TEST(Plan, CountsWholePeopleAndWholeReplicas) {
  const Team team{.agent_hours = 0.8, .peak_factor = 1, .developers = 6};
  EXPECT_EQ(team.developers_on(0.3), 3);
  EXPECT_EQ(team.replicas_of(0.3), 2);
  EXPECT_EQ(team.replicas_of(0.29), 3);
  EXPECT_EQ(team.replicas_of(0.09), std::nullopt);
}

TEST(Plan, HasNoCostWithoutACountOfChips) {
  const SweepResult result =
      planned({serving({.name = "h200"}, 40), serving({.name = "b200"}, 60)});
  const CapacityPlan plan = capacity_plan(result);
  EXPECT_EQ(plan.rows[0].usd_per_lane_month, std::nullopt);
  EXPECT_EQ(plan.rows[0].usd_per_million_tokens, std::nullopt);
  EXPECT_THAT(answer_of(result), HasSubstr("b200 gives 1.50x the lanes."));
}

TEST(Plan, TheMostLanesAreNotTheBestIfTheyCostMore) {
  const SweepResult result = planned(
      {serving({.name = "one", .chips = 8}, 40), serving({.name = "two", .chips = 16}, 70)});
  EXPECT_THAT(answer_of(result),
              HasSubstr("No other gives more lanes per chip. Change first: Try speculation."));
}

TEST(Plan, AGainWithinTheNoiseIsSaidToBe) {
  EXPECT_THAT(
      answer_of(planned({serving({.name = "a"}, 40, 0.1), serving({.name = "b"}, 44, 0.1)})),
      HasSubstr("b gives 1.10x the lanes, but their intervals overlap."));
}

TEST(Plan, TheIntervalHoldsEveryLoadThatTheNoiseAllows) {
  const LaneRange range = lane_range(serving({}, 100, 0.1)).value_or(LaneRange{});
  EXPECT_EQ(range.low, 90);                                    // 100.5 x 0.9
  EXPECT_THAT(range.high, Optional(AllOf(Ge(110), Le(120))));  // 100.5 x 1.1
}

TEST(Plan, AnOverloadedRunSurelyMissesHoweverWideItsDriftMakesItsInterval) {
  SweepSeries series = serving({}, 100, 0.1);
  series.points.back().judgement =
      judge_figures(parse_slo("p90_interactivity>=50"), {{9, Interval{1, 72}}, {0}}, true);
  EXPECT_EQ(capacity_of(series).surely_missed, &series.points.back());
}

TEST(Plan, ACliffMayLieAnywhereAfterTheLastRunThatMetTheTarget) {
  SweepSeries series = serving({}, 100);
  series.points.erase(series.points.begin() + 2);
  EXPECT_EQ(lane_range(series).value_or(LaneRange{}).high, 199);
}

TEST(Plan, TheCheapestLanesNeedNotMakeASmallTeamsLeastBill) {
  SweepResult result =
      planned({serving({.name = "one", .chips = 8, .usd_per_chip_hour = 2}, 40),
               serving({.name = "two", .chips = 16, .usd_per_chip_hour = 2}, 120)});
  result.team = {.agent_hours = 8, .developers = 40};
  EXPECT_THAT(answer_of(result), HasSubstr("two gives 1.50x the lanes per dollar. For a team of "
                                           "this size, one still costs the least"));
  result.team->developers = 120;
  EXPECT_THAT(answer_of(result), Not(HasSubstr("still costs")));
}

TEST(Plan, OtherPausesNeverAddDevelopersBeyondTheLanes) {
  EXPECT_EQ((Team{.agent_hours = 8, .lane_pace = 0.5}.developers_on(40)), 20);
  EXPECT_EQ((Team{.agent_hours = 8, .lane_pace = 3}.developers_on(40)), 40);
}

TEST(Plan, ThePageLeadsWithTheTableAndWarnsOnce) {
  const page::Page shown = sweep_page(
      planned({serving({.name = "a", .chips = 1}, 40), serving({.name = "b", .chips = 1}, 50),
               serving({.name = "c", .chips = 1}, 60)}));
  EXPECT_THAT(shown.warnings, testing::IsEmpty());
  EXPECT_EQ(std::get<page::Table>(shown.parts[0]).rows[1].back(),
            "P90 interactivity: a large batch");
  EXPECT_EQ(std::get<page::Chart>(shown.parts[1]).title, "P90 interactivity");
  const std::string text = page::to_terminal(shown);
  EXPECT_THAT(text, HasSubstr("a: The cache hit 40%. Likewise for all the others."));
  EXPECT_EQ(text.find("Warning"), text.rfind("Warning"));
}

TEST(Plan, ASessionRateCountsAsTheLanesThatWouldStartAsMany) {
  SweepResult result = planned({serving({}, 40)});
  for (SweepPoint& point : result.series[0].points) {
    point.summary.run.settings.session_rate =
        static_cast<double>(point.summary.run.concurrency) / 400;
    point.session_s = 600;
  }
  const Json capacity = Json::parse(sweep_json(result))["series"][0]["capacity"];
  EXPECT_EQ(capacity["max_session_rate"], 0.1);
  EXPECT_EQ(capacity["lanes"], 60);
  EXPECT_TRUE(capacity["max_concurrency"].is_null());
}

struct MadeUpDesigns {
  std::vector<std::size_t> finalists(std::size_t threads) {
    const DesignTrials trials{[&](std::size_t i, double load) { return load <= lanes[i]; },
                              [&](std::size_t i) {
                                ++searches;
                                return DesignCapacity{lanes[i], 0};
                              },
                              [](std::size_t) {}, [](std::size_t) {}};
    std::vector<std::size_t> best;
    for (const DesignOutcome& outcome : rank_designs(costs, trials, threads)) {
      if (outcome.finalist) best.push_back(outcome.design);
    }
    return best;
  }

  std::vector<double> costs;
  std::vector<double> lanes;
  std::atomic<int> searches = 0;
};

TEST(DesignSpace, FindsTheBestThreeWithFewSearchesOnAnyNumberOfThreads) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Random random{seed};
    MadeUpDesigns space;
    for (int i = 0; i < 200; ++i) {
      space.costs.push_back(1 + 7 * random.uniform());
      space.lanes.push_back(500 * random.uniform());
    }
    std::vector<std::size_t> best(200);
    std::iota(best.begin(), best.end(), 0);
    std::ranges::sort(best, {}, [&](std::size_t i) { return space.costs[i] / space.lanes[i]; });
    best.resize(3);
    ASSERT_EQ(space.finalists(1), best);
    const int searches = space.searches.exchange(0);
    ASSERT_LT(searches, 50);
    ASSERT_EQ(space.finalists(8), best);
    ASSERT_EQ(space.searches, searches);
  }
}

TEST(DesignSpace, NeitherATwinNorADesignThatAlwaysMissesIsAFinalist) {
  MadeUpDesigns space{{1, 1, 1, 2, 1, 1}, {0, 9, 9, 9, 9, 0}};
  EXPECT_THAT(space.finalists(2), ElementsAre(1, 3));
}

class StudyLists : public testing::Test {
 protected:
  std::vector<Deployment> deployments(const std::string& configurations) {
    return Study{folder.write("study.yaml", "configurations:\n" + configurations)}.deployments({});
  }

  TempFolder folder;
};

TEST_F(StudyLists, EachCombinationPaysForItsWorkersAndItsHostMemory) {
  auto all = deployments(R"(
    - name: big
      chips_per_worker: 4
      simulate: {workers: [1, 3], prefill_workers: 1, cpu_capacity: [0, 500GB], bytes_per_token: 50k})");
  add_costs(all, {.hardware = {{"", "h200"}}}, 0, 1);
  ASSERT_EQ(all.size(), 4);
  const Configuration& last = all[3].configuration;
  EXPECT_EQ(last.name, "big workers=3 cpu_capacity=500GB");
  EXPECT_EQ(last.chips, 16);
  EXPECT_DOUBLE_EQ(last.host_memory_gb, 500);  // Only the prefill worker has the tier.
  EXPECT_EQ(all[0].configuration.chips, 8);
  EXPECT_EQ(all[0].configuration.host_memory_gb, 0);
}

TEST_F(StudyLists, FlagsFillInWhatAConfigurationLacksUnlessTheyNameIt) {
  auto all = deployments(R"(
    - {name: a, simulate: {workers: 3}}
    - {name: b, url: h, price: 3}
    - {name: c, url: h, price: 3, chips: 2})");
  add_costs(all, {.usd_per_chip_hour = {{"c", 4}, {"", 2}}}, 8, 1);
  std::vector<std::optional<double>> monthly;
  monthly.reserve(all.size());
  for (const Deployment& d : all) monthly.push_back(usd_per_month(d.configuration));
  EXPECT_THAT(monthly, ElementsAre(24 * 2 * 730, 8 * 3 * 730, 2 * 4 * 730));
}

TEST_F(StudyLists, AnEstimateIsForTheChipsThatEachWorkerOfTheConfigurationHas) {
  const Study study{folder.write("study.yaml", R"(configurations:
    - {name: a, hardware: b200, chips: 16, simulate: {workers: 4}}
    - {name: b200-wide, chips_per_worker: 2, simulate: {workers: [3]}}
    - {name: c, simulate: true})")};
  std::vector<double> steps;
  for (const Deployment& d :
       study.deployments([](const std::string&chip, std::int64_t each, const EngineKeys&) {
         return EngineProfile{.step_ms = (chip == "b200" ? 100.0 : 1) + static_cast<double>(each)};
       })) {
    steps.push_back(d.engine.value_or(EngineProfile{}).step_ms);
  }
  EXPECT_THAT(steps, ElementsAre(104, 102, 1));
}

TEST_F(StudyLists, AcceptanceGoesInStepWithTheDraftLength) {
  const auto all = deployments(
      "- {name: a, simulate: {acceptance_length: [1, 2.3, 2.8], draft_length: [0, 2, 4]}}");
  ASSERT_EQ(all.size(), 3);
  EXPECT_EQ(all[1].engine.value_or(EngineProfile{}).acceptance_length, 2.3);
  EXPECT_EQ(all[1].configuration.name, "a draft_length=2");
}

TEST_F(StudyLists, AMistakeIsRefusedWithItsLine) {
  const std::string nine = "[1, 2, 3, 4, 5, 6, 7, 8, 9]";
  for (const auto& entry : std::map<std::string, std::string>{
           {"- name: a\n  chips: 8\n  simulate: {workers: [1, 2]}",
            ":3: chips: it counts the whole"},
           {"- {name: a, url: h, chips_per_worker: 8}", "Give only chips"},
           {"- {name: a, simulate: {draft_length: [0, 2]}}", "its own acceptance length"},
           {"- {name: a, simulate: {workers: []}}", "the list is empty"},
           {"- {name: a, simulate: {workers: [2, 2]}}", "share the folder"},
           {"- {name: a, simulate: {workers: [1, [2]]}}", "one value is needed"},
           {"- {name: a, simulate: {kv_capacity: [1, 2]}}", "at least one block"},
           {"- {name: a, concurrency: 4, simulate: {workers: [1]}}", "is searched for"},
           {"- {name: a, simulate: {workers: &n " + nine +
                ", step_ms: *n, request_ms: *n, max_num_seqs: *n}}",
            "more than 5000"}}) {
    EXPECT_THAT([&] { deployments(entry.first); },
                ThrowsMessage<InputError>(HasSubstr(entry.second)));
  }
}

TEST_F(StudyLists, TheConfirmingStudyStartsRealServersAndHoldsNoKey) {
  auto all = deployments(R"(
    - name: "a: 'b'"
      command: [serve, --port, "{port}", "--workers={workers}"]
      chips_per_worker: 8
      price: 2.5
      simulate: {workers: [2], cpu_capacity: 1TB, bytes_per_token: 50k})");
  add_costs(all, {}, 0, 1);
  const std::string yaml = confirm_study(all, {{"--slo", {"p90_ttft<=5s"}},
                                               {"--api-key", {"secret"}},
                                               {"--header", {"X-Key: secret"}},
                                               {"--step-ms", {"3"}}});
  EXPECT_THAT(yaml, Not(HasSubstr("secret")));
  const Study confirm{folder.write("out/confirm.yaml", yaml)};
  ASSERT_EQ(confirm.options().size(), 1);
  EXPECT_THAT(confirm.options()[0].texts(), ElementsAre("p90_ttft<=5s"));
  const Deployment real = confirm.deployments({}).at(0);
  EXPECT_FALSE(real.engine);
  EXPECT_THAT(real.command.arguments, ElementsAre("serve", "--port", "{port}", "--workers=2"));
  EXPECT_EQ(real.command.folder, folder.path());
  EXPECT_EQ(configuration_json(real.configuration), configuration_json(all[0].configuration));
}

}  // namespace
}  // namespace reprise
