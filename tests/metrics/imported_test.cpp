// Results that other tools made, and the E2E axis.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "metrics/compare/comparison_data.hpp"
#include "metrics/compare/comparison_page.hpp"
#include "metrics/compare/gate.hpp"
#include "metrics/compare/inputs.hpp"
#include "metrics/page/plain.hpp"
#include "tests/support/files.hpp"

namespace reprise {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

Json with_fields(const char* object, const std::string& fields) {
  Json json = Json::parse(object);
  json.merge_patch(Json::parse("{" + fields + "}"));
  return json;
}

Json inferencex_row(const std::string& fields) {
  return with_fields(R"({"hw": "b200", "framework": "vllm", "precision": "fp4", "conc": 8,
    "p90_intvty": 50, "tput_per_gpu": 1000, "input_tput_per_gpu": 1000})",
                     fields);
}

Json bench_result(const std::string& fields) {
  return with_fields(R"({"backend": "vllm", "num_prompts": 160, "max_concurrency": 16,
    "duration": 100.0, "completed": 160, "total_input_tokens": 160000,
    "total_output_tokens": 160000, "p90_ttft_ms": 300.0, "p90_tpot_ms": 10.0})",
                     fields);
}

class Imported : public testing::Test {
 protected:
  std::vector<Configuration> read(const std::string& name, const std::string& content) {
    return read_configurations({folder.write(name, content)}, {.chips = {{"", 8}}});
  }

  std::vector<Configuration> rows(const std::vector<std::string>& fields) {
    Json all;
    for (const std::string& of_row : fields) all.push_back(inferencex_row(of_row));
    return read("rows.json", all.dump());
  }

  Configuration summary(const std::string& fields) {
    const Json json = with_fields(R"({"inter_token_latency": {"p90": 20},
      "request_count": {"avg": 2}, "total_isl": {"avg": 7900}, "total_osl": {"avg": 100},
      "benchmark_duration": {"avg": 2}})",
                                  fields);
    return read("run/profile_export_aiperf.json", json.dump())[0];
  }

  TempFolder folder;
};

TEST_F(Imported, ARowWithTooManyFailuresIsLeftOut) {
  for (const char* counts :
       {R"("num_requests_total": 100, "num_requests_successful": 10)",
        R"("metrics": {"num_requests_total": 100, "num_requests_successful": 10})",
        R"("benchmark_outcome": {"completed": 10, "failed": 90})",
        R"("num_requests_successful": 10, "request_accounting": {"records_error_dropped": 90})",
        R"("num_requests_total": 120, "request_accounting": {"records_profiled": 10,
           "records_dropped_total": 110, "records_warmup_dropped": 20,
           "records_error_dropped": 90})"}) {
    const Configuration c = rows({counts})[0];
    EXPECT_THAT(c.measurements, IsEmpty()) << counts;
    EXPECT_THAT(c.warnings, ElementsAre(HasSubstr("concurrency 8 is left out: 90.0%")));
  }
}

TEST_F(Imported, WarmupAndItsFailuresDoNotCountAgainstARow) {
  const Configuration c = rows({R"("num_requests_total": 150, "num_requests_successful": 100,
    "request_accounting": {"records_dropped_total": 50, "records_warmup_dropped": 50,
    "records_error_dropped": 30})"})[0];
  EXPECT_THAT(c.measurements, SizeIs(1));
  EXPECT_THAT(c.warnings, IsEmpty());
}

TEST_F(Imported, SpeculationAndDisaggregationSplitConfigurations) {
  std::vector<std::string> names;
  for (const Configuration& c : rows({R"("spec_decoding": "none")", "", R"("spec_method": "mtp")",
                                      R"("spec_decoding": "mtp")", R"("disagg": true)"})) {
    names.push_back(c.name);
  }
  EXPECT_THAT(names, ElementsAre("b200-vllm-fp4", "b200-vllm-fp4-mtp", "b200-vllm-fp4-disagg"));
}

TEST_F(Imported, AnyOtherSettingThatDiffersWithinACurveIsWarnedOf) {
  EXPECT_THAT(compare(rows({R"("decode_tp": 4, "kv_offloading": "none", "conc": 4)",
                            R"("decode_tp": 8, "kv_offloading": "dram")"}))
                  .warnings,
              ElementsAre(HasSubstr("differ in decode_tp (4, 8), kv_offloading (none, dram).")));
  EXPECT_THAT(compare(rows({R"("tp": 4, "hw": "h200")", R"("tp": 8)"})).warnings, IsEmpty());
}

TEST_F(Imported, ADisaggregatedRowsHitRateIsTheFrontEndsOrUnknown) {
  const auto cached = [&](const std::string& rates) {
    return rows({R"("disagg": true, "server_metrics": {"cache": {)" + rates + "}}"})[0]
        .measurements[0]
        .cached_share;
  };
  EXPECT_EQ(cached(R"("overall_cache_hit_rate": 0.75, "frontend_cache_hit_rate": 0.5)"), 0.5);
  EXPECT_EQ(cached(R"("overall_cache_hit_rate": 0.75)"), std::nullopt);
}

TEST_F(Imported, ASummaryIsHeldToItsCountsAndItsOwnVerdict) {
  for (
      const char* fault :
      {R"("was_cancelled": true)", R"("context_overflow_count": {"avg": 1})",
       R"("error_summary": [{"count": 1}])", R"("request_count": {"avg": 0})",
       R"("metadata": {"submission_invalid_reasons": ["insufficient_profile_metric_coverage"]})"}) {
    EXPECT_THAT(summary(fault).left_out, ElementsAre("run")) << fault;
  }
  EXPECT_THAT(
      summary(R"("metadata": {"submission_invalid_reasons": ["unsafe_override"]})").measurements,
      SizeIs(1));
}

TEST_F(Imported, RecordsBesideASummaryGiveE2eAndOverruleIt) {
  const auto record = [](const char* phase, int ms) {
    return fmt::format(R"({{"metadata": {{"benchmark_phase": "{}"}}, "metrics": {{)"
                       R"("request_latency": {{"value": {}}}, )"
                       R"("output_sequence_length": {{"value": 50}}}}}})"
                       "\n",
                       phase, ms);
  };
  const std::string records =
      record("warmup", 9000) + record("profiling", 550) + record("profiling", 1050);
  folder.write("run/profile_export.jsonl", records);
  EXPECT_NEAR(*summary("").measurements[0].e2e_interactivity, 50, 1e-9);

  folder.write("run/profile_export.jsonl", records + R"({"error": {"code": 500}})"
                                                     "\n");
  EXPECT_THAT(summary("").warnings, ElementsAre(HasSubstr("33.3%")));

  folder.write("run/profile_export.jsonl", record("profiling", 550));
  EXPECT_EQ(summary("").measurements[0].e2e_interactivity, std::nullopt);
  EXPECT_THAT(summary(R"("reprise": {})").warnings, ElementsAre(HasSubstr("and its records 1")));
}

TEST_F(Imported, AVllmBenchResultIsOnePoint) {
  const Configuration c = read("c16.json", bench_result("").dump(2))[0];
  EXPECT_EQ(c.name, "c16");
  ASSERT_THAT(c.measurements, SizeIs(1));
  EXPECT_EQ(c.measurements[0].interactivity, 100);
  EXPECT_EQ(c.measurements[0].throughput, 400);
  EXPECT_EQ(c.measurements[0].ttft_s, 0.3);
  EXPECT_THAT(c.warnings, IsEmpty());
}

TEST_F(Imported, ABenchResultIsLeftOutForFailuresOrWithoutAP90) {
  const auto warnings = [&](const std::string& fields) {
    return read("a.json", bench_result(fields).dump())[0].warnings;
  };
  EXPECT_THAT(warnings(R"("completed": 80)"), ElementsAre(HasSubstr("left out: 50.0%")));
  EXPECT_THAT(warnings(R"("p90_tpot_ms": null, "p99_tpot_ms": 12)"),
              ElementsAre(HasSubstr("--metric-percentiles 90")));
  EXPECT_THAT(warnings(R"("total_input_tokens": "n/a")"), ElementsAre(HasSubstr("not a number")));
  EXPECT_THAT(warnings(R"("num_prompts": null)"), ElementsAre(HasSubstr("does not say whether")));
}

TEST_F(Imported, SglangsLinesMakeACurveFromTheirDetails) {
  const std::string line =
      R"({"tag": null, "request_rate": Infinity, "duration": 2, "completed": 1, )"
      R"("total_input_tokens": 155, "total_output_tokens": 5, "output_lens": [5], )"
      R"("ttfts": [0.42], "itls": [[0.05, 0.03]], "errors": [""], "server_info": )";
  const auto all =
      read("sglang.jsonl", line +
                               R"({"speculative_algorithm": null, "api_key": "a"}})"
                               "\r\n" +
                               line + R"({"speculative_algorithm": "EAGLE", "api_key": "b"}})");
  ASSERT_THAT(all, SizeIs(1));
  ASSERT_THAT(all[0].measurements, SizeIs(2));
  EXPECT_NEAR(all[0].measurements[0].interactivity, 50, 1e-9);
  EXPECT_NEAR(*all[0].measurements[0].e2e_interactivity, 10, 1e-9);
  EXPECT_EQ(all[0].measurements[0].throughput, 10);
  EXPECT_THAT(compare(all).warnings,
              ElementsAre(testing::EndsWith("differ in speculative_algorithm (none, EAGLE).")));
  EXPECT_THAT([&] { read("cut.jsonl", line + "null}\n" + line); },
              testing::ThrowsMessage<InputError>(HasSubstr("cut.jsonl:2: not valid JSON")));
}

TEST_F(Imported, BenchFilesAreOneCurveUnlessTheyRepeatALoad) {
  const Path c8 = folder.write("c8.json", bench_result(R"("max_concurrency": 8)").dump());
  const Path c16 = folder.write("c16.json", bench_result("").dump());
  EXPECT_THAT(read_configurations({c8, c16}, {})[0].measurements, SizeIs(2));
  folder.write("more.jsonl", bench_result("").dump());
  folder.write("trace.jsonl", "{}\n{");
  EXPECT_THAT(read_configurations({folder.path()}, {})[0].measurements, SizeIs(3));
  const Path again = folder.write("again.json", bench_result("").dump());
  EXPECT_THAT(read_configurations({c16, again}, {}), SizeIs(2));
}

TEST_F(Imported, ACsvIsHeldToTheCountsThatItHas) {
  const Configuration c = read(
      "a.csv",
      "config,p90_interactivity,tokens_per_s_per_chip,requests,Errors,overflows,valid\n"
      "a,20,900,100,10,0,\na,30,800,100,11,0,\na,40,700,100,0,2,\na,50,600,,,,FALSE\na,,,,,,\n")[0];
  EXPECT_THAT(c.measurements, SizeIs(1));
  EXPECT_THAT(c.left_out, SizeIs(4));
}

TEST_F(Imported, AGateFailsIfARunWasLeftOutAlsoOnceSaved) {
  const Comparison c =
      compare(rows({R"("hw": "h200")", "",
                    R"("conc": 64, "num_requests_total": 9, "num_requests_successful": 1)"}));
  save_comparison(c, folder.path());
  for (const Comparison& either : {c, load_comparison(folder.path())}) {
    EXPECT_THAT(judge_gate(either, 0.05).regressions,
                ElementsAre("b200-vllm-fp4 has 1 run left out."));
  }
}

TEST_F(Imported, RowsGiveE2eInteractivityNestedOrFlat) {
  const Configuration c =
      rows({R"("p90_e2e_norm_intvty": 12)",
            R"("request_metrics": {"latency": {"e2e_norm_intvty": {"p90": 13}}})"})[0];
  EXPECT_EQ(c.measurements[0].e2e_interactivity, 12);
  EXPECT_EQ(c.measurements[1].e2e_interactivity, 13);
}

// The second streams fast after a long wait. It alone beats the third on plain interactivity.
Configuration runs_with_e2e() {
  return {.name = "a",
          .chips = 1,
          .measurements = {{.interactivity = 20, .throughput = 9000, .e2e_interactivity = 10},
                           {.interactivity = 60, .throughput = 5000, .e2e_interactivity = 5},
                           {.interactivity = 50, .throughput = 4000, .e2e_interactivity = 30},
                           {.interactivity = 100, .throughput = 2000, .e2e_interactivity = 80}}};
}

std::vector<double> frontier_throughputs(const FrontierRule& rule) {
  std::vector<double> values;
  for (const Measurement& m : frontier_runs(runs_with_e2e().measurements, rule)) {
    values.push_back(m.throughput);
  }
  return values;
}

TEST(E2eAxis, EachRuleHasItsOwnFrontier) {
  EXPECT_THAT(frontier_throughputs({}), ElementsAre(9000, 5000, 2000));
  EXPECT_THAT(frontier_throughputs({Axis::e2e_interactivity}), ElementsAre(9000, 4000, 2000));
  EXPECT_THAT(frontier_throughputs({.also_on_e2e = true}), ElementsAre(9000, 2000));
}

TEST(E2eAxis, ASavedComparisonKeepsItsRuleAndBothFigures) {
  for (const FrontierRule& rule :
       {FrontierRule{Axis::e2e_interactivity}, FrontierRule{.also_on_e2e = true}}) {
    const TempFolder folder;
    const Comparison c = compare({runs_with_e2e()}, {30}, "", rule);
    const std::string html = read_file(save_comparison(c, folder.path()));
    EXPECT_EQ(page::to_html(comparison_page(load_comparison(folder.path()))), html);
    const Json slowest = comparison_json(c)["configurations"][0]["frontier"][0];
    EXPECT_EQ(slowest["p90_interactivity"], 20);
    EXPECT_EQ(slowest["p90_e2e_interactivity"], 10);
  }
}

TEST(E2eAxis, AnInputWithoutTheFigureIsSaidToLackIt) {
  const Configuration plain{.name = "b", .chips = 1, .measurements = {{20, 9000}}};
  const Comparison c = compare({runs_with_e2e(), plain}, {}, "", {Axis::e2e_interactivity});
  EXPECT_THAT(c.warnings, Contains(AllOf(HasSubstr("b: "), HasSubstr("lacks E2E"))));
  EXPECT_THAT(judge_gate(c, 0.05).regressions, ElementsAre("b has no usable run."));
  EXPECT_THAT([&] { compare({plain}, {}, "", {.also_on_e2e = true}); },
              testing::ThrowsMessage<InputError>(HasSubstr("lacks E2E")));
}

}  // namespace
}  // namespace reprise
