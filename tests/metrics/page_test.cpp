#include "metrics/page/page.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "base/wording.hpp"

namespace reprise {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Page, NoTextBecomesMarkup) {
  const std::string text = "</script><img src=x>\"'";
  const std::string html = page::to_html(
      {.title = text,
       .answer = text,
       .warnings = {text},
       .figures = {{text, text, text, text}},
       .parts = {page::Heading{text}, page::Text{text},
                 page::Table{text, text, {{text}, {text}}, {text}},
                 page::Chart{text,
                             text,
                             {text, text},
                             {text, text},
                             {{text, page::Mark::dots, {{1, 2, text}}}},
                             {{0, 1, text}},
                             {{1, text}},
                             {text}},
                 page::Heatmap{text, text, text, text, text, {text}, {text}, {{1.0}}},
                 page::Timeline{text, text, {text}, {{text}}, {{0, 0, 1, 0, text}}}}});
  EXPECT_THAT(html, Not(HasSubstr("<img")));
  EXPECT_THAT(html, HasSubstr("&#60;/script&#62;&#60;img src=x&#62;&#34;&#39;"));
  EXPECT_THAT(html, HasSubstr(R"("\u003c/script>\u003cimg src=x>\"'")"));
}

TEST(Page, ALinkStaysRelative) {
  const page::Table table{.rows = {{"run"}, {"a"}}, .links = {"javascript:x/report.html"}};
  EXPECT_THAT(page::to_html({.parts = {table}}), HasSubstr("\"./javascript%3Ax/report.html\""));
}

TEST(Page, AnUnknownValueIsAGapAndAChartWithoutDataIsLeftOut) {
  const std::string html =
      page::to_html({.parts = {page::Chart{.series = {{.points = {{1, NAN}, {2, 0.5}}}}},
                               page::Chart{.title = "Nothing here", .series = {{.name = "a"}}}}});
  EXPECT_THAT(html, HasSubstr("[[1,null],[2,0.5]]"));
  EXPECT_THAT(html, Not(HasSubstr("Nothing here")));
}

TEST(Figures, KeepThreeDigitsAndEveryDigitBeforeThePoint) {
  EXPECT_EQ(digits_text(0.13964), "0.140");
  EXPECT_EQ(digits_text(9.996), "10.0");
  EXPECT_EQ(digits_text(101367.2), "101,367");
  EXPECT_EQ(digits_text(0), "0");
  EXPECT_EQ(as_printed(0.13964), 0.14);
}

}  // namespace
}  // namespace reprise
