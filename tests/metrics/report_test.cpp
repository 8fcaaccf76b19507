#include <gmock/gmock.h>

#include <cmath>

#include "base/error.hpp"
#include "base/random.hpp"
#include "metrics/records/rank_records.hpp"
#include "metrics/summary/repeats.hpp"
#include "tests/metrics/made_up_run.hpp"

namespace reprise {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(RankRecords, AreAddedOnceWhereTheMainFileLacksThem) {
  MadeUpRun run;
  for (int i = 0; i < 3; ++i) run.add(streamed(i * 1s, 1ms, 1ms, 2));
  const std::string all = run.lines();
  const std::size_t first_break = all.find('\n');
  run.save();
  run.folder.write("profile_export.rank1.jsonl", all + "{\"cut");
  for (const std::size_t kept : {first_break, first_break + 1, first_break + 20}) {
    run.folder.write(kRecordsFile, all.substr(0, kept));
    EXPECT_EQ(merge_rank_records(run.folder.path()), 2);
    EXPECT_EQ(merge_rank_records(run.folder.path()), 0);
    EXPECT_EQ(read_file(run.folder.path() / kRecordsFile), all);
  }
}

TEST(Repeats, GiveStudentsIntervalAndLeaveOutAFailedRun) {
  std::array<MadeUpRun, 4> runs;
  runs[3].info.ending = Ending::interrupted;
  std::vector<Path> folders;
  for (int i = 0; i < 4; ++i) {
    runs[i].add(streamed(0s, 100ms + i * 10ms, 1ms, 2));
    folders.push_back(runs[i].save());
  }
  const Repeats repeats = summarize_runs(folders);
  EXPECT_DOUBLE_EQ(*repeats.headline.ttft_p50_ms.value, 110);
  EXPECT_NEAR(repeats.headline.ttft_p50_ms.interval->high, 110 + 4.3027 * 10 / std::sqrt(3), 1e-3);
  EXPECT_EQ(repeats.headline.cache_hit.value, std::nullopt);
  EXPECT_THAT(repeats_screen(repeats), testing::ContainsRegex("^3 runs.*Left out"));
  EXPECT_EQ(repeats.exit_status(), 1);
}

TEST(Repeats, MustBeDifferentRunsOfOneSetting) {
  const MadeUpRun one;
  MadeUpRun other;
  other.info.concurrency = 2;
  const std::vector<Path> unlike{one.save(), other.save()};
  const std::vector<Path> same{one.save(), one.save() / "."};
  EXPECT_THAT([&] { summarize_runs(unlike); },
              ThrowsMessage<InputError>(HasSubstr("concurrency differs")));
  EXPECT_THAT([&] { summarize_runs(same); }, ThrowsMessage<InputError>(HasSubstr("named twice")));
}

TEST(Repeats, AreFoundBelowAFolderWithoutThoseSetAside) {
  const TempFolder top;
  for (const char* run : {"runs/2", "runs/1", "runs/1/earlier/1", "earlier/1"}) {
    top.write(Path{run} / kRunInfoFile, "");
  }
  EXPECT_THAT(runs_below(top.path()),
              testing::ElementsAre(top.path() / "runs/1", top.path() / "runs/2"));
}

// Near saturation, the load of one moment lasts for much of a short window.
TEST(Intervals, CoverALoadThatWandersSlowly) {
  std::vector<Figure> figures;
  double mean = 0;
  constexpr int kSeeds = 40;
  for (int seed = 0; seed < kSeeds; ++seed) {
    Random random{static_cast<std::uint64_t>(seed)};
    MadeUpRun run;
    double load = random.normal();
    for (int i = 0; i < 100; ++i) {
      load = 0.97 * load + 0.243 * random.normal();
      run.add(streamed(i * 90ms, from_seconds(0.1 * std::exp(0.3 * load)), 1ms, 2)).play = i;
    }
    figures.push_back(run.summary().headline.ttft_p90_ms);
    mean += figures.back().value.value_or(0) / kSeeds;
  }
  const auto covers = [&](const Figure& f) {
    return f.interval && f.interval->low <= mean && mean <= f.interval->high;
  };
  EXPECT_GE(std::ranges::count_if(figures, covers), 33);
}

TEST(Intervals, TooFewPlaysAreSaidInWords) {
  MadeUpRun run;
  for (int i = 0; i < 100; ++i) run.add(streamed(i * 90ms, 1ms + i * 1ms, 1ms, 2)).play = i % 4;
  EXPECT_EQ(run.summary().headline.ttft_p50_ms.interval, std::nullopt);
  EXPECT_THAT(summary_screen(run.summary()), HasSubstr("Too few samples: 4 plays"));

  run.records[0].play = 4;
  const Summary summary = run.summary();
  EXPECT_NE(summary.headline.ttft_p50_ms.interval, std::nullopt);
  EXPECT_THAT(summary_screen(summary), testing::ContainsRegex("P99, ms +[0-9.]+ +too few samples"));
  EXPECT_EQ(summary_json(summary), summary_json(run.summary()));
}

}  // namespace
}  // namespace reprise
