#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <vector>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/percentile.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "tests/support/files.hpp"

namespace reprise {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Quantity, IsTakenAsPeopleTypeIt) {
  EXPECT_EQ(parse_duration("90"), 90s);
  EXPECT_EQ(parse_duration("1.5 H"), 90min);
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1h30m15s"), 1h + 30min + 15s);
  EXPECT_EQ(parse_count("256k"), 256'000);
  EXPECT_EQ(parse_count("256Ki"), 262'144);
  EXPECT_EQ(parse_count("80GB"), 80'000'000'000);
  EXPECT_DOUBLE_EQ(parse_fraction("5%"), 0.05);
}

TEST(Quantity, IsRefusedRatherThanGuessed) {
  for (const char* text : {"", "-1", "1.5", "1,000", "12x", "nan", "inf", "1e30"}) {
    EXPECT_THROW(parse_count(text), InputError) << text;
  }
  EXPECT_THROW(parse_fraction("5"), InputError);
  EXPECT_THROW(parse_duration("1h30"), InputError);
}

TEST(Text, FromOutsideCannotSteerATerminalOrASpreadsheet) {
  EXPECT_EQ(printable("a\x1b[2J\n\xc2\x9bz"), "a [2J  z");
  EXPECT_EQ(printable("aé", 2), "aé");
  EXPECT_EQ(printable("abc", 2), "ab...");
  EXPECT_EQ(csv_cell("=1+1"), "'=1+1");
  EXPECT_EQ(csv_cell("a,\"b\""), "\"a,\"\"b\"\"\"");
}

TEST(Text, NumbersAndTablesLineUp) {
  EXPECT_EQ(with_commas(-1234567.84, 1), "-1,234,567.8");
  EXPECT_EQ(with_commas(999), "999");
  EXPECT_EQ(text_table({{"é", "1"}, {"long", "22"}}), "é      1\nlong  22\n");
}

TEST(Percentile, InterpolatesBetweenRanks) {
  const std::vector<double> values{10, 20, 40};
  EXPECT_DOUBLE_EQ(percentile(values, 0.9), 36);
  EXPECT_DOUBLE_EQ(percentile(values, 1), 40);
}

TEST(Files, ErrorsNameTheFileAndTheLine) {
  const TempFolder folder;
  const Path file = folder.write("deep/a.json", "{\n\"a\": 1,\n}");
  EXPECT_THAT([&] { read_json_file(file); }, ThrowsMessage<InputError>(HasSubstr("a.json:3: ")));
  EXPECT_THAT([&] { read_file(file, 4); }, ThrowsMessage<InputError>(HasSubstr("limit of 4")));
  EXPECT_THROW(read_file(folder.path()), InputError);
  EXPECT_THROW(write_file(file / "below", ""), RunError);
  EXPECT_TRUE(try_parse_json(std::string(200, '[') + std::string(200, ']')).is_discarded());
}

}  // namespace
}  // namespace reprise
