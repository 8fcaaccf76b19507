#include <gmock/gmock.h>

#include <string>

#include "base/error.hpp"
#include "tests/support/files.hpp"

namespace reprise {
namespace {

using namespace std::string_literals;

TEST(FileContent, AByteOrderMarkIsDroppedAndTellsTheEncoding) {
  const TempFolder folder;
  for (const std::string& saved : {"aé"s, "\xef\xbb\xbf"s + "aé", "\xff\xfe\x61\0\xe9\0"s,
                                   "\xfe\xff\0\x61\0\xe9"s, "\xff\xfe\0\0\x61\0\0\0\xe9\0\0\0"s}) {
    EXPECT_EQ(read_file(folder.write("f", saved)), "aé");
  }
  EXPECT_EQ(read_file(folder.write("f", "")), "");
  EXPECT_EQ(read_file(folder.write("f", "\xef\xbb\xbf")), "");
}

TEST(FileContent, ACharacterMayLieAcrossTwoReads) {
  const TempFolder folder;
  std::string saved = "\xff\xfe";
  std::string text;
  for (int i = 0; i < 40'000; ++i) {
    saved += "\x3d\xd8\x00\xde"s;
    text += "\U0001F600";
  }
  EXPECT_TRUE(read_file(folder.write("f", saved)) == text);
  EXPECT_THROW(read_file(folder.write("f", saved + "\x3d\xd8")), InputError);
}

TEST(FileContent, AFileOfZerosIsNoArchive) {
  const TempFolder folder;
  EXPECT_EQ(read_file(folder.write("f", std::string(2048, '\0'))).size(), 2048U);
}

}  // namespace
}  // namespace reprise
