#include <fmt/core.h>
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

  // Counters grow from nothing to the values of `page`.
  void grow(std::string_view page, const std::string& url = "http://a/metrics") {
    scrape(5s, "up 1", url);
    scrape(15s, page, url);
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
      "timeslices": [{"start_ns": 5000000000, "end_ns": 6000000000, "total": 10, "rate": 10},
                     {"start_ns": 6000000000, "end_ns": 7000000000, "total": 10, "rate": 10}]}]})"));
  EXPECT_EQ(Json::parse(exported(
                "json"))["summary"]["endpoint_info"]["http://a/metrics"]["first_update_ns"],
            5'000'000'000);
  EXPECT_EQ(metrics["vllm:g"]["series"][0]["stats"], (Json{{"avg", 2}, {"min", 1}, {"max", 3}}));
  EXPECT_EQ(metrics["vllm:h"]["series"][0]["stats"],
            (Json{{"count", 2}, {"sum", 9}, {"avg", 4.5}}));
  EXPECT_THAT(exported("csv"), HasSubstr(R"(counter,vllm:a,"{""m"":""x,y""}",20,2,,,,,)"));
}

TEST_F(ScrapedRun, GrowthAfterTheWindowIsInNoSlice) {
  scrape(5s, "vllm:a_total 0");
  scrape(14500ms, "vllm:a_total 950");
  scrape(17s, "vllm:a_total 1200");
  const Json slices = Json::parse(exported("json"))["metrics"]["vllm:a"]["series"][0]["timeslices"];
  ASSERT_EQ(slices.size(), 10);
  for (const Json& slice : slices) EXPECT_NEAR(slice["rate"], 100, 1e-6);
}

TEST_F(ScrapedRun, ATotalStandsForItsPartsButOnlyAmongGauges) {
  grow(R"(sglang:num_queue_reqs{priority=""} 10
          sglang:num_queue_reqs{priority="0"} 7
          sglang:num_queue_reqs{priority="5"} 3
          sglang:num_running_reqs{priority="0"} 2
          sglang:num_running_reqs{priority="5"} 2
          sglang:prompt_tokens_total{priority=""} 100
          sglang:prompt_tokens_total{priority="5"} 300
          sglang:cached_tokens_total{priority="5"} 100)");
  EXPECT_EQ(server().waiting->max, 10);
  EXPECT_EQ(server().running->max, 4);
  EXPECT_EQ(server().cache_hit, 0.25);
}

TEST_F(ScrapedRun, TensorAndPipelineRanksAreCopiesAndDataRanksAreNot) {
  grow(R"(sglang:num_queue_reqs{dp_rank="0",tp_rank="0",pp_rank="0"} 5
          sglang:num_queue_reqs{dp_rank="0",tp_rank="1",pp_rank="0"} 5
          sglang:num_queue_reqs{dp_rank="1",tp_rank="2",pp_rank="0"} 3
          sglang:num_queue_reqs{dp_rank="1",tp_rank="10",pp_rank="0"} 3
          sglang:num_retracted_requests_total{tp_rank="0"} 4
          sglang:num_retracted_requests_total{tp_rank="1"} 4)");
  grow(R"(sglang:num_queue_reqs{dp_rank="0",tp_rank="0",pp_rank="1"} 5)", "its second host");
  grow(R"(sglang:num_queue_reqs{dp_rank="0",tp_rank="0",pp_rank="0"} 20)", "another worker");
  EXPECT_EQ(server().waiting->max, 28);
  EXPECT_EQ(server().preemptions, 4);
}

TEST_F(ScrapedRun, OneProcessAtTwoUrlsCountsOnce) {
  const char* page = "vllm:num_preemptions_total 7\nvllm:num_requests_waiting 2\n";
  grow(page + std::string{"process_start_time_seconds 100"}, "http://a/metrics");
  grow(page + std::string{"process_start_time_seconds 100"}, "http://alias/metrics");
  grow(page + std::string{"process_start_time_seconds 101"}, "http://b/metrics");
  EXPECT_EQ(server().preemptions, 14);
  EXPECT_EQ(server().waiting->max, 4);
  EXPECT_THAT(server().notes, ElementsAre(HasSubstr("alias/metrics repeats")));
}

TEST_F(ScrapedRun, AWorkerThatAnotherPageRepeatsCountsOnce) {
  grow(R"(vllm:num_requests_waiting{worker_id="17cbf191ba5fc87f"} 2)", "worker");
  grow(R"(vllm:num_requests_waiting{worker_id="17cbf191ba5fc87f"} 2
          vllm:num_requests_waiting{worker_id="4445d54dca1c3d4b"} 3)");
  EXPECT_EQ(server().waiting->max, 5);
}

// Each letter is a scrape, answered by the young replica or the old one. 70% of tokens hit.
ServerSummary behind_balancer(std::string_view turns, bool labelled = false) {
  MadeUpRun run;
  run.info.profiling_start = Time{};
  run.info.profiling_end = Time{1s * (turns.size() - 1)};
  SampleLog log{run.folder.path()};
  for (std::size_t t = 0; t < turns.size(); ++t) {
    const std::size_t past = turns[t] == 'o' ? 100'000'000 : 5'000;
    log.add_scrape("url", Time{1s * t},
                   parse_prometheus(fmt::format(
                       "vllm:prefix_cache_queries_total{{pod=\"{0}\"}} {1}\n"
                       "vllm:prefix_cache_hits_total{{pod=\"{0}\"}} {2}",
                       labelled ? turns[t] : '-', past + 1000 * t, past / 10 + 700 * t)));
  }
  return run.summary().server;
}

TEST(ServerReplicas, TheirHistoriesAreNeverTakenForGrowth) {
  for (const bool labelled : {false, true}) {
    for (const char* turns : {"yoyoyoyo", "yyyooyyy", "oooyyooo"}) {
      const ServerSummary found = behind_balancer(turns, labelled);
      EXPECT_EQ(found.cache_hit, std::nullopt) << turns;
      EXPECT_THAT(found.notes, ElementsAre(HasSubstr("Several replicas"))) << turns;
    }
    EXPECT_EQ(behind_balancer("ooooyyyy", labelled).cache_hit, 0.7);
  }
}

TEST(ServerEngines, OlderAndWrappedNamesAreKnown) {
  for (const char* cache : {"vllm:gpu_prefix_cache", "ray_vllm:prefix_cache",
                            "ray_vllm_prefix_cache", "vllm_prefix_cache"}) {
    const MadeUpRun run;
    SampleLog log{run.folder.path()};
    log.add_scrape("url", Time{}, parse_prometheus("up 1"));
    log.add_scrape("url", Time{10s},
                   parse_prometheus(fmt::format("{0}_hits_total 7\n{0}_queries_total 10", cache)));
    EXPECT_EQ(run.summary().server.cache_hit, 0.7) << cache;
  }
}

TEST_F(ScrapedRun, ARoutersOwnSeriesDoNotHideTheEngines) {
  grow("vllm_router_requests_total 9\natom_requests_waiting 3");
  EXPECT_EQ(server().engine, "ATOM");
  EXPECT_EQ(server().waiting->max, 3);
}

constexpr const char* kPrefillSources =
    R"(vllm:prompt_tokens_by_source_total{source="local_compute"} 400
       vllm:prompt_tokens_by_source_total{source="local_cache_hit"} 600
    )";
constexpr const char* kDecodeSources =
    R"(vllm:prompt_tokens_by_source_total{source="local_compute"} 1
       vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} 999
       vllm:generation_tokens_total 100
    )";

TEST_F(ScrapedRun, APromptHandedToADecodeWorkerIsNoHit) {
  grow(kPrefillSources + std::string{"vllm:generation_tokens_total 1"}, "prefill");
  grow(kDecodeSources, "decode");
  EXPECT_EQ(server().cache_hit, 0.6);
}

constexpr const char* kShortDecodeSources =
    R"(vllm:prompt_tokens_by_source_total{source="local_compute"} 10
       vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} 630
       vllm:request_success_total{finished_reason="length"} 10
       vllm:generation_tokens_total 100)";

TEST_F(ScrapedRun, ADecodeWorkerIsKnownWithShortPromptsToo) {
  grow(kPrefillSources, "prefill");
  grow(kShortDecodeSources, "decode");
  EXPECT_EQ(server().cache_hit, 0.6);
}

TEST_F(ScrapedRun, ADecodeWorkerAloneTellsNoHit) {
  grow(kShortDecodeSources);
  EXPECT_EQ(server().cache_hit, std::nullopt);
  EXPECT_THAT(server().notes, Contains(HasSubstr("Only decode workers")));
}

TEST_F(ScrapedRun, AWarmExternalCacheAloneIsNoDecodeWorker) {
  grow(R"(vllm:prompt_tokens_by_source_total{source="local_compute"} 50
          vllm:prompt_tokens_by_source_total{source="external_kv_transfer"} 9950
          vllm:request_success_total 1)");
  EXPECT_EQ(server().cache_hit, 0.995);
}

TEST_F(ScrapedRun, WorkersThatAllGenerateHaveNoRoles) {
  grow(kPrefillSources + std::string{"vllm:generation_tokens_total 90"}, "one");
  grow(kDecodeSources, "one with a warm external cache");
  EXPECT_NEAR(server().cache_hit.value_or(0), 0.7995, 1e-9);
}

TEST_F(ScrapedRun, SglangsDisaggregatedQueuesCountByRole) {
  grow(R"(sglang:num_queue_reqs{engine_type="prefill"} 1
          sglang:num_prefill_bootstrap_queue_reqs{engine_type="prefill"} 30)",
       "prefill");
  grow(R"(sglang:num_queue_reqs{engine_type="decode"} 0
          sglang:num_decode_prealloc_queue_reqs{engine_type="decode"} 8)",
       "decode");
  EXPECT_EQ(server().waiting->max, 39);
  EXPECT_THAT(server().notes, ElementsAre("2 of 2 workers reported. Prefill: 1 of 1, queue up to "
                                          "31. Decode: 1 of 1, queue up to 8."));
}

constexpr const char* kDynamoFrontEnd = R"(
    # TYPE dynamo_frontend_cached_tokens histogram
    dynamo_frontend_cached_tokens_sum 250
    # TYPE dynamo_frontend_input_sequence_tokens histogram
    dynamo_frontend_input_sequence_tokens_sum 1000
    dynamo_frontend_queued_requests 49
    dynamo_frontend_stage_requests{phase="prefill",stage="dispatch"} 48)";

std::string dynamo_worker(const char* component, int waiting) {
  return fmt::format(
      "dynamo_component_inflight_requests{{dynamo_component=\"{0}\",worker_id=\"{0}\"}} 1\n{1}\n",
      component, waiting < 0 ? "" : fmt::format("vllm:num_requests_waiting {}", waiting));
}

TEST_F(ScrapedRun, DynamosFrontEndStandsInForWorkersThatReportNothing) {
  grow(kDynamoFrontEnd);
  grow(dynamo_worker("prefill", -1), "prefill");
  grow(dynamo_worker("backend", 1) + kDecodeSources + "vllm:kv_cache_usage_perc 0.5", "decode");
  EXPECT_EQ(server().cache_hit, 0.25);
  EXPECT_EQ(server().waiting->max, 49);
  EXPECT_EQ(server().kv_use->max, 0.5);
  EXPECT_THAT(server().notes, testing::Contains(HasSubstr(
                                  "1 of 2 workers reported. Prefill: 0 of 1, queue up to 48. "
                                  "Decode: 1 of 1, queue up to 1.")));
}

TEST_F(ScrapedRun, DynamosWorkersAreNotAddedToItsFrontEnd) {
  grow(kDynamoFrontEnd);
  grow(dynamo_worker("prefill", 40) + kPrefillSources, "prefill");
  grow(dynamo_worker("backend", 1) + kDecodeSources, "decode");
  EXPECT_EQ(server().cache_hit, 0.6);
  EXPECT_EQ(server().waiting->max, 41);
}

TEST_F(ScrapedRun, AggregatedDynamoWorkersHaveNoRoles) {
  grow(R"(dynamo_component_router_worker_registered{router_worker_id="1",worker_type="decode"} 1
          dynamo_component_router_non_max_overlap_selections_total{worker_type="prefill"} 0)");
  grow(dynamo_worker("backend", 1) + kPrefillSources + R"(vllm:capture_seconds{phase="prefill"} 2)",
       "worker");
  EXPECT_EQ(server().cache_hit, 0.6);
  EXPECT_THAT(server().notes, ElementsAre("1 of 1 workers reported."));
}

TEST_F(ScrapedRun, MetricsThatWouldStopInferenceXGoUnderAnotherKey) {
  scrape(5s, "llamacpp:requests_processing 1");
  const Json json = Json::parse(exported("json"));
  EXPECT_EQ(json["metrics"], Json::object());
  EXPECT_TRUE(json["other_metrics"].contains("llamacpp:requests_processing"));
}

}  // namespace
}  // namespace reprise
