#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <sys/resource.h>

#include <set>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tests/metrics/made_up_run.hpp"

namespace reprise {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string line_of(const Record& record) {
  std::string line;
  append_record_line(record, 1'700'000'000'000'000'000, line);
  return line;
}

std::vector<Record> records_in(const Path& file) {
  std::vector<Record> records;
  read_records(file, [&](const Record& record) { records.push_back(record); });
  return records;
}

Record record_with_every_field() {
  Record record = streamed(5s + 7ns, 50ms, 1234us, 4);
  record.number = 9;
  record.request_id = "request";
  record.correlation_id = "child";
  record.parent_correlation_id = "parent";
  record.root_correlation_id = "root";
  record.lane = 3;
  record.play = ~std::uint64_t{0};
  record.trace_id = "a \"trace\"\n\x1b\\ é";
  record.turn = 2;
  record.source = {4, 5, 6};
  record.source_kind = "weka_subagent";
  record.agent_depth = 2;
  record.url = 1;
  record.due = Time{4s};
  record.idle = 3s;
  record.ideal_hits = Blocks{7};
  record.blocks = Blocks{15};
  record.reusable = Tokens{448};
  Reply& reply = record.reply;
  reply.usage.cached = Tokens{0};
  reply.usage.reasoning = Tokens{1};
  reply.finish_reason = "length";
  reply.connected = Time{5001ms};
  reply.uploaded = Time{5002ms};
  reply.headers = Time{5003ms};
  reply.gaps_us = {0, 1001, 4'294'967'295};
  reply.bytes_sent = 11;
  reply.bytes_received = 12;
  reply.resent = true;
  return record;
}

TEST(RecordLine, ReadsBackAsItWasWrittenWhateverTheOutcome) {
  for (const Outcome outcome :
       {Outcome::ok, Outcome::failed, Outcome::empty, Outcome::overflow, Outcome::cancelled}) {
    Record full = record_with_every_field();
    full.reply.outcome = outcome;
    if (outcome != Outcome::ok) full.reply.failure = {503, "http_error", "busy\r\n"};
    const TempFolder folder;
    // The bare record follows, so that nothing of the first may linger in it.
    const auto read = records_in(folder.write("r", line_of(full) + line_of(Record{})));
    ASSERT_EQ(read.size(), 2);
    EXPECT_EQ(line_of(read[0]), line_of(full));
    EXPECT_EQ(line_of(read[1]), line_of(Record{}));
    EXPECT_EQ(read[0].trace_id, full.trace_id);
    EXPECT_EQ(read[0].reply.gaps_us, full.reply.gaps_us);
    EXPECT_EQ(read[0].reply.failure, full.reply.failure);
    EXPECT_EQ(read[0].reply.usage, full.reply.usage);
  }
}

TEST(RecordLine, HasWhatInferenceXReads) {
  Record record = record_with_every_field();
  record.reply.last_event = *record.reply.last_token + 2ms;
  record.reply.end = *record.reply.last_token + 3ms;
  const Json line = Json::parse(line_of(record));
  const Json& metadata = line["metadata"];
  EXPECT_EQ(metadata["benchmark_phase"], "profiling");
  EXPECT_EQ(metadata["request_start_ns"], 1'700'000'005'000'000'007);
  EXPECT_EQ(metadata["request_end_ns"], 1'700'000'005'055'702'007);
  EXPECT_EQ(metadata["source_outer_idx"], 4);
  EXPECT_EQ(metadata["source_inner_idx"], 5);
  EXPECT_FALSE(line.contains("error"));
  const auto value = [&](const char* name) -> double { return line["metrics"].at(name)["value"]; };
  EXPECT_NEAR(value("time_to_first_token"), 50, 1e-9);
  EXPECT_NEAR(value("request_latency"), 53.702, 1e-9);
  EXPECT_NEAR(value("inter_token_latency"), 1.234, 1e-9);
  EXPECT_NEAR(value("full_response_inter_token_latency"), 2.234, 1e-9);
  EXPECT_EQ(value("output_sequence_length"), 4);
  EXPECT_EQ(value("output_token_count"), 3);
  EXPECT_EQ(value("usage_prompt_cache_read_tokens"), 0);
}

TEST(RecordLine, LeavesOutWhatWasNotMeasured) {
  Record record = streamed(0s, 50ms, 1ms, 1);
  EXPECT_FALSE(Json::parse(line_of(record))["metrics"].contains("inter_token_latency"));
  record.reply.usage = {};
  const Json metrics = Json::parse(line_of(record))["metrics"];
  for (const char* name : {"output_sequence_length", "output_token_count", "usage_total_tokens",
                           "usage_prompt_cache_read_tokens"}) {
    EXPECT_FALSE(metrics.contains(name)) << name;
  }
}

TEST(RecordLine, OnlyFailedAndEmptyRepliesAreErrorsOfTheProfilingPhase) {
  const auto phase_and_error = [](Outcome outcome) {
    const Json line = Json::parse(line_of(ended_as(outcome, 0s)));
    EXPECT_EQ(line["metrics"], Json::object());
    return std::pair{line["metadata"]["benchmark_phase"].get<std::string>(),
                     !line.value("error", Json::object()).empty()};
  };
  EXPECT_THAT(phase_and_error(Outcome::failed), testing::Pair("profiling", true));
  EXPECT_THAT(phase_and_error(Outcome::empty), testing::Pair("profiling", true));
  EXPECT_THAT(phase_and_error(Outcome::overflow), testing::Pair("context_overflow", false));
  EXPECT_THAT(phase_and_error(Outcome::cancelled), testing::Pair("cancelled", false));
}

TEST(RecordLine, InvalidUtf8FromAServerStaysReadable) {
  const TempFolder folder;
  const Record record = ended_as(Outcome::failed, 0s, {500, "http_error", "bad \xff"});
  EXPECT_EQ(records_in(folder.write("r", line_of(record))).at(0).reply.failure.message,
            "bad \uFFFD");
}

// The request that AIPerf's record describes.
Record request_behind(const Json& metrics) {
  const auto at = [&](const char* name) {
    return Time{from_seconds(metrics[name]["value"].get<double>() / 1000)};
  };
  const Tokens output{metrics["usage_completion_tokens"]["value"]};
  Record record{.planned_out = output};
  Reply& reply = record.reply;
  reply.usage = {.prompt = Tokens{metrics["usage_prompt_tokens"]["value"]}, .completion = output};
  reply.first_token = reply.first_answer = at("time_to_first_token");
  reply.last_token = at("request_latency");
  reply.end = *reply.first_token + at("full_decode_duration").time_since_epoch();
  return record;
}

TEST(RecordLine, DerivesItsMetricsAsAIPerfDoes) {
  SKIP_WITHOUT_SHARED_DATA();
  int compared = 0;
  for (const auto& text : split(read_file(kSharedData / "reference-run" / kRecordsFile), '\n')) {
    if (text.empty()) continue;
    const Json theirs = Json::parse(text)["metrics"];
    const Json ours = Json::parse(line_of(request_behind(theirs)))["metrics"];
    for (const auto& [name, metric] : theirs.items()) {
      const bool needs_gaps = name == "inter_chunk_latency" || name == "time_to_second_token";
      if (name.starts_with("http_") || needs_gaps) continue;
      const double expected = metric["value"];
      EXPECT_NEAR(ours.at(name)["value"], expected, 1e-9 * (1 + expected)) << name;
      EXPECT_EQ(ours.at(name)["unit"], metric["unit"]) << name;
      ++compared;
    }
  }
  EXPECT_GT(compared, 50);
}

TEST(ReadRecords, LeavesOutALastLineThatIsCutAnywhere) {
  const TempFolder folder;
  const std::string line = line_of(record_with_every_field());
  for (std::size_t kept = 1; kept < line.size() - 1; kept += 37) {
    const auto read =
        read_records(folder.write("r", line + line.substr(0, kept)), [](const Record&) {});
    EXPECT_EQ(read.records, 1);
    EXPECT_TRUE(read.cut);
  }
}

TEST(ReadRecords, TakesTheFileAsAnEditorSavesIt) {
  const TempFolder folder;
  const std::string line{trimmed(line_of(Record{}))};
  const auto read = read_records(folder.write("r", "\xef\xbb\xbf" + line + "\r\n\r\n" + line),
                                 [](const Record&) {});
  EXPECT_EQ(read.records, 2);
  EXPECT_FALSE(read.cut);
}

TEST(ReadRecords, NamesTheLineAndFieldOfDamage) {
  const TempFolder folder;
  const std::string line = line_of(Record{});
  EXPECT_THAT([&] { records_in(folder.write("r", line + "{\"meta\n" + line)); },
              ThrowsMessage<InputError>(HasSubstr("r:2: not a record")));
  EXPECT_THAT([&] { records_in(folder.write("r", "{}\r{}\r")); },
              ThrowsMessage<InputError>(HasSubstr("CR alone")));
  Json wrong = Json::parse(line);
  wrong["reprise"]["lane"] = -1;
  EXPECT_THAT([&] { records_in(folder.write("r", wrong.dump() + '\n')); },
              ThrowsMessage<InputError>(HasSubstr("\"lane\" is missing or wrong")));
}

TEST(RecordWriter, KeepsEveryRecordOfSeveralThreadsThoughItsQueueFills) {
  const TempFolder folder;
  RecordWriter writer{folder.path() / "new" / kRecordsFile, 0};
  std::vector<std::thread> threads;
  for (std::uint64_t thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&writer, thread] {
      for (std::uint64_t i = 0; i < 50; ++i) {
        Record record{.number = thread * 50 + i};
        record.reply.gaps_us.reserve(1 << 18);  // A megabyte of the queue.
        writer.add(std::move(record));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  writer.close();

  std::set<std::uint64_t> numbers;
  for (const Record& record : records_in(folder.path() / "new" / kRecordsFile)) {
    numbers.insert(record.number);
  }
  EXPECT_EQ(numbers.size(), 200);
  EXPECT_EQ(writer.failure(), "");
}

TEST(RecordWriter, AFullDiskIsReportedAndLeavesWholeLines) {
  const TempFolder folder;
  const Path file = folder.path() / kRecordsFile;
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{line_of(Record{}).size() * 7 / 2, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  RecordWriter writer{file, 1'700'000'000'000'000'000};
  for (int i = 0; i < 10; ++i) writer.add(Record{});
  writer.close();
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_THAT(writer.failure(), HasSubstr("cannot write " + file.string()));
  const RecordsRead read = read_records(file, [](const Record&) {});
  EXPECT_EQ(read.records, 3);
  EXPECT_FALSE(read.cut);
}

TEST(RecordWriter, RefusesAFileThatAnotherRunIsWriting) {
  const TempFolder folder;
  const RecordWriter first{folder.path() / kRecordsFile, 0};
  EXPECT_THAT([&] { RecordWriter(folder.path() / kRecordsFile, 0); },
              ThrowsMessage<RunError>(HasSubstr("still writing")));
}

TEST(RunInfo, LoadsAsItWasSaved) {
  const TempFolder folder;
  const RunInfo saved{.salt = "abc",
                      .seed = ~std::uint64_t{0},
                      .simulated = true,
                      .broken_locks = {"too short"},
                      .settings = {.concurrency = 8, .fixed_length = {{.request_rate = HUGE_VAL}}},
                      .window = 90s,
                      .profiling_start = Time{3ns},
                      .ending = Ending::aborted,
                      .client = ClientLoad{2, 0.5, 1ms, 2ms}};
  save_run_info(folder.path(), saved);
  const RunInfo loaded = load_run_info(folder.path());
  EXPECT_EQ(run_info_json(loaded), run_info_json(saved));
  EXPECT_EQ(loaded.seed, saved.seed);
  EXPECT_EQ(loaded.settings.concurrency, 8U);
  EXPECT_TRUE(loaded.fixed_length() && !loaded.open_loop());
  EXPECT_EQ(loaded.client->loop_lag_max, 2ms);
  EXPECT_EQ(loaded.profiling_end, std::nullopt);
}

TEST(RunInfo, RefusesANewerFormatAndWrongFields) {
  const TempFolder folder;
  const auto load = [&] { load_run_info(folder.path()); };
  EXPECT_THAT(load, ThrowsMessage<InputError>(HasSubstr("has no run.json")));
  folder.write(kRunInfoFile, R"({"format":2})");
  EXPECT_THAT(load, ThrowsMessage<InputError>(HasSubstr("newer release")));
  folder.write(kRunInfoFile, R"({"format":1,"ending":"completed","concurrency":-1})");
  EXPECT_THAT(load, ThrowsMessage<InputError>(HasSubstr("\"concurrency\"")));
  folder.write(kRunInfoFile, R"({"format":1,"epoch_ns":1798196012870567160200})");
  EXPECT_THAT(load, ThrowsMessage<InputError>(HasSubstr("\"epoch_ns\"")));
  folder.write(kRunInfoFile, "[]");
  EXPECT_THAT(load, ThrowsMessage<InputError>(HasSubstr("\"format\"")));
}

}  // namespace
}  // namespace reprise
