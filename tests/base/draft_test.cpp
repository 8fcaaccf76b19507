#include "base/draft.hpp"

#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/files.hpp"

namespace reprise {
namespace {

TEST(DraftGuard, RemovesOnlyWhatWasNotRenamed) {
  const TempFolder folder;
  {
    const DraftGuard abandoned{folder.write("a/1.json", "x").parent_path()};
    const DraftGuard finished{folder.write("b.tmp", "x")};
    std::filesystem::rename(folder.path() / "b.tmp", folder.path() / "b");
  }
  EXPECT_FALSE(exists(folder.path() / "a"));
  EXPECT_TRUE(exists(folder.path() / "b"));
}

void write_drafts_and_raise(const TempFolder& folder, int number) {
  std::signal(number, SIG_DFL);
  const DraftGuard file{folder.write("file.tmp", "x")};
  const DraftGuard many{folder.path() / "many.tmp"};
  for (int i = 0; i < 300; ++i) folder.write("many.tmp/" + std::to_string(i), "x");
  std::raise(number);
}

TEST(DraftGuardDeathTest, ASignalRemovesDraftsAndStillEndsTheProgram) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const TempFolder folder;
    EXPECT_EXIT(write_drafts_and_raise(folder, number), testing::KilledBySignal(number), "");
    EXPECT_TRUE(is_empty(folder.path()));
  }
}

TEST(DraftGuard, ASignalThatIsIgnoredStaysIgnored) {
  const TempFolder folder;
  const auto before = std::signal(SIGHUP, SIG_IGN);
  const DraftGuard guard{folder.write("file.tmp", "x")};
  std::raise(SIGHUP);
  std::signal(SIGHUP, before);
  EXPECT_TRUE(exists(folder.path() / "file.tmp"));
}

}  // namespace
}  // namespace reprise
