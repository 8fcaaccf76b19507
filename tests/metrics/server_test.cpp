#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "metrics/server/sample_log.hpp"
#include "tests/metrics/made_up_run.hpp"

namespace reprise {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

TEST(Prometheus, ReadsLabelsEscapesAndEveryFormOfNumber) {
  const auto values = parse_prometheus(
      "# HELP a_total Words, {and} \"more\"\r\n"
      "# TYPE a_total counter\r\n"
      "a_total{ z=\"x}\\\"\\\\\\n, y\" , a = \"\",} 1.5e+3 1700000000\r\n"
      "\n"
      "  b +Inf\n"
      "c{} NaN\n"
      "d\t-2");
  ASSERT_EQ(values.size(), 4);
  EXPECT_EQ(values[0].series,
            (Series{"a", {{"a", ""}, {"z", "x}\"\\\n, y"}}, SeriesKind::counter}));
  EXPECT_EQ(values[0].value, 1500);
  EXPECT_TRUE(std::isinf(values[1].value));
  EXPECT_TRUE(std::isnan(values[2].value));
  EXPECT_EQ(values[3].value, -2);
}

TEST(Prometheus, KeepsOnlyTheCountAndSumOfADistribution) {
  std::vector<Series> series;
  for (const SeriesValue& value : parse_prometheus(R"(
      # TYPE h histogram
      h_bucket{le="1"} 1
      h_count 2
      h_sum 3
      # TYPE h_created gauge
      h_created 1.7e9
      # TYPE s summary
      s{quantile="0.5"} 4
      # TYPE blocks_total gauge
      blocks_total 5)")) {
    series.push_back(value.series);
  }
  EXPECT_THAT(series,
              ElementsAre(Series{"h", {}, SeriesKind::count}, Series{"h", {}, SeriesKind::sum},
                          Series{"blocks_total", {}, SeriesKind::gauge}));
}

TEST(Prometheus, OtherPagesHoldNoSeries) {
  for (const char* page : {"", "ok", "[{\"iter\": 1}]", "<html>\n<p>error 404</p>", "a{b=\"c 1",
                           "a{b} 1", "a 1x", "a{b=\"c\\"}) {
    EXPECT_THAT(parse_prometheus(page), IsEmpty()) << page;
  }
}

// A window of 10 s that opens at 5 s.
class ScrapedRun : public testing::Test {
 protected:
  ScrapedRun() {
    run_.info.profiling_start = Time{5s};
    run_.info.profiling_end = Time{15s};
    run_.add(streamed(6s, 1ms, 1ms, 2));
  }

  void scrape(Duration at, std::string_view page, const std::string& url = "http://a/metrics") {
    log_.add_scrape(url, Time{at}, parse_prometheus(page));
  }

  ServerSummary server() const { return run_.summary().server; }

  std::string exported(const char* extension) const {
    write_summary(run_.folder.path(), run_.summary());
    return read_file(run_.folder.path() / (std::string{"server_metrics_export."} + extension));
  }

  MadeUpRun run_;
  SampleLog log_{run_.folder.path()};
};

TEST_F(ScrapedRun, CountersGrowFromTheWindowsStartAndAreSummedOverWorkers) {
  scrape(0s, "vllm:prefix_cache_hits_total 0\nvllm:prefix_cache_queries_total 0");
  scrape(5001ms, "vllm:prefix_cache_hits_total 10\nvllm:prefix_cache_queries_total 1000");
  scrape(5s, "vllm:prefix_cache_hits_total 0\nvllm:prefix_cache_queries_total 0", "b");
  scrape(15001ms, "vllm:prefix_cache_hits_total 100\nvllm:prefix_cache_queries_total 1100");
  scrape(15s, "vllm:prefix_cache_hits_total 10\nvllm:prefix_cache_queries_total 300", "b");
  scrape(20s, "vllm:prefix_cache_hits_total 100\nvllm:prefix_cache_queries_total 9000");
  EXPECT_EQ(server().engine, "vLLM");
  EXPECT_EQ(server().cache_hit, 0.25);
  EXPECT_EQ(server().preemptions, std::nullopt);
  EXPECT_THAT(server().notes, IsEmpty());
}

TEST_F(ScrapedRun, GrowthIsKeptAcrossARestartAndValuesThatAreNoNumbers) {
  scrape(5s, "vllm:num_preemptions_total 100");
  scrape(6s, "vllm:num_preemptions_total 103");
  scrape(7s, "vllm:num_preemptions_total NaN");
  scrape(8s, "vllm:num_preemptions_total 104");
  log_.add_failure("http://a/metrics", Time{9s}, "refused");
  scrape(15s, "vllm:num_preemptions_total 2");
  EXPECT_EQ(server().preemptions, 6);
  EXPECT_THAT(server().notes, ElementsAre(HasSubstr("restart"), HasSubstr("failed (refused)")));
}

TEST_F(ScrapedRun, KvUseIsTheFullestWorkersAndQueuesAddUp) {
  scrape(1s, "vllm:kv_cache_usage_perc{engine=\"0\"} 1");
  scrape(5s, R"(vllm:kv_cache_usage_perc{engine="0"} 0.25
                vllm:kv_cache_usage_perc{engine="1"} +Inf
                vllm:num_requests_waiting{engine="0"} 1
                vllm:num_requests_waiting{engine="1"} 2)");
  scrape(15s, R"(vllm:kv_cache_usage_perc{engine="0"} 0.25
                 vllm:kv_cache_usage_perc{engine="1"} 0.75
                 vllm:num_requests_waiting{engine="0"} 5
                 vllm:num_requests_waiting{engine="1"} 2)");
  const ServerSummary found = server();
  EXPECT_EQ(found.kv_use->mean, 0.5);
  EXPECT_EQ(found.kv_use->max, 0.75);
  EXPECT_EQ(found.waiting->max, 7);
  ASSERT_EQ(found.slices.size(), 10);
  EXPECT_EQ(found.slices[0].waiting, 3);
  EXPECT_EQ(found.slices[1].waiting, std::nullopt);
}

TEST_F(ScrapedRun, VllmReportsTiersAndAcceptance) {
  scrape(5s, "vllm:num_requests_running 0");
  scrape(15s, R"(vllm:prompt_tokens_by_source_total{source="local_compute"} 100
                 vllm:prompt_tokens_by_source_total{source="local_cache_hit"} 500
                 vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} 400
                 vllm:prompt_tokens_cached_by_source_total{source="device"} 510
                 vllm:prompt_tokens_cached_by_source_total{source="host"} 330
                 vllm:prompt_tokens_cached_by_source_total{source="disk"} 110
                 vllm:spec_decode_num_drafts_total 10
                 vllm:spec_decode_num_draft_tokens_total 30
                 vllm:spec_decode_num_accepted_tokens_total 15)");
  EXPECT_EQ(server().acceptance_rate, 0.5);
  EXPECT_THAT(summary_screen(run_.summary()),
              testing::AllOf(HasSubstr("cache hit 90.0% (cpu 30.0%, gpu 50.0%, storage 10.0%)"),
                             HasSubstr("2.50")));
}

TEST_F(ScrapedRun, SglangCountsHitsAgainstPromptTokensAndIdleWorkersAcceptNothing) {
  scrape(5s, "sglang:prompt_tokens_total 1000\nsglang:spec_accept_length 0");
  scrape(15s, R"(sglang:prompt_tokens_total 2000
                 sglang:cached_tokens_total{cache_source="device"} 500
                 sglang:cached_tokens_total{cache_source="host"} 250
                 sglang:cache_hit_rate 0.1
                 sglang:spec_accept_length 2.5)");
  EXPECT_EQ(server().cache_hit, 0.75);
  EXPECT_THAT(server().cache_hit_by_tier, ElementsAre(Pair("cpu", 0.25), Pair("gpu", 0.5)));
  EXPECT_EQ(server().acceptance_length, 2.5);
}

TEST(ServerEngines, EachHasItsOwnWayToCountHits) {
  const std::map<std::string, const char*> pages{
      {"TensorRT-LLM", "trtllm_prompt_cached_tokens_total 3\ntrtllm_prompt_tokens_total 4"},
      {"llama.cpp", "llamacpp:prompt_tokens_cached_total 3\nllamacpp:prompt_tokens_total 1"},
      {"ATOM", R"(atom:prefix_cache_cached_tokens_total 2
                  atom:prefix_cache_offload_tokens_total 1
                  atom:prefix_cache_full_tokens_total 4)"},
      {"Dynamo", R"(# TYPE dynamo_frontend_cached_tokens histogram
                    dynamo_frontend_cached_tokens_sum 3
                    # TYPE dynamo_frontend_input_sequence_tokens histogram
                    dynamo_frontend_input_sequence_tokens_sum 4)"}};
  for (const auto& [engine, page] : pages) {
    const MadeUpRun run;
    SampleLog log{run.folder.path()};
    log.add_scrape("url", Time{}, parse_prometheus("up 1"));
    log.add_scrape("url", Time{10s}, parse_prometheus(page));
    EXPECT_EQ(run.summary().server.engine, engine);
    EXPECT_EQ(run.summary().server.cache_hit, 0.75) << engine;
  }
}

TEST_F(ScrapedRun, SamplesThatMissPartOfTheWindowSaySo) {
  scrape(10s, "vllm:num_preemptions_total 50");
  EXPECT_EQ(server().preemptions, std::nullopt);
  EXPECT_THAT(server().notes, Contains(HasSubstr("from 5 s to 5 s")));
}

TEST_F(ScrapedRun, TheExportHasWhatInferenceXReads) {
  scrape(
      5s,
      "vllm:a_total{m=\"x,y\"} 5\nvllm:g 1\n# TYPE vllm:h histogram\nvllm:h_count 0\nvllm:h_sum 0");
  scrape(7s,
         "vllm:a_total{m=\"x,y\"} 25\nvllm:g 3\n# TYPE vllm:h histogram\nvllm:h_count "
         "2\nvllm:h_sum 9");
  const Json metrics = Json::parse(exported("json"))["metrics"];
  EXPECT_EQ(metrics["vllm:a"], Json::parse(R"({"type": "counter", "series": [{
      "endpoint_url": "http://a/metrics", "labels": {"m": "x,y"}, "stats": {"total": 20, "rate": 2},
      "timeslices": [{"start_ns": 7000000000, "end_ns": 8000000000, "total": 20, "rate": 20}]}]})"));
  EXPECT_EQ(metrics["vllm:g"]["series"][0]["stats"], (Json{{"avg", 2}, {"min", 1}, {"max", 3}}));
  EXPECT_EQ(metrics["vllm:h"]["series"][0]["stats"],
            (Json{{"count", 2}, {"sum", 9}, {"avg", 4.5}}));
  EXPECT_THAT(exported("csv"), HasSubstr(R"(counter,vllm:a,"{""m"":""x,y""}",20,2,,,,,)"));
}

TEST_F(ScrapedRun, MetricsThatWouldStopInferenceXGoUnderAnotherKey) {
  scrape(5s, "llamacpp:requests_processing 1");
  const Json json = Json::parse(exported("json"));
  EXPECT_EQ(json["metrics"], Json::object());
  EXPECT_TRUE(json["other_metrics"].contains("llamacpp:requests_processing"));
}

}  // namespace
}  // namespace reprise
