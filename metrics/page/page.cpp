#include "metrics/page/page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iterator>
#include <utility>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"
#include "metrics/page/assets.hpp"
#include "metrics/records/run_info.hpp"

namespace reprise::page {
namespace {

constexpr std::size_t kLongestText = 2000;
constexpr std::size_t kWarningsInView = 3;

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : printable(text, kLongestText)) {
    const bool markup = std::string_view{"&<>\"'"}.find(c) != std::string_view::npos;
    out += markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string{c};
  }
  return out;
}

// Nothing if there is no text.
std::string element(std::string_view tag, std::string_view text, std::string_view style = "") {
  if (text.empty()) return "";
  const std::string attribute = style.empty() ? "" : fmt::format(" class=\"{}\"", style);
  return fmt::format("<{0}{1}>{2}</{0}>\n", tag, attribute, escaped(text));
}

// A paragraph in which `backticks` mark a command.
std::string prose(std::string_view text, std::string_view style = "") {
  std::string plain = element("p", text, style);
  const std::vector<std::string> pieces = split(plain, '`');
  if (pieces.size() % 2 == 0) return plain;
  std::string out;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    out += i % 2 == 0 ? pieces[i] : "<code>" + pieces[i] + "</code>";
  }
  return out;
}

// Always a relative address: no name can make it a scheme or a host.
std::string link_to(const Path& file) {
  std::string out = "./";
  for (const char c : file.generic_string()) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = std::isalnum(byte) != 0 || c == '/' || c == '.' || c == '-' || c == '_';
    out += plain ? std::string{c} : fmt::format("%{:02X}", byte);
  }
  return out;
}

// JSON that cannot end the script element that holds it.
std::string datum(const std::string& text) {
  std::string out;
  for (const char c : json_string(printable(text))) out += c == '<' ? "\\u003c" : std::string{c};
  return out;
}
std::string datum(double value) {
  return std::isfinite(value) ? fmt::format("{:.7g}", value) : "null";
}
std::string datum(const std::optional<double>& value) { return value ? datum(*value) : "null"; }
template <class T>
std::string datum(const std::vector<T>& items);

std::string datum(const Point& p) {
  if (p.note.empty() && !p.low) return fmt::format("[{},{}]", datum(p.x), datum(p.y));
  return fmt::format("[{},{},{},{},{}]", datum(p.x), datum(p.y), datum(p.note), datum(p.low),
                     datum(p.high));
}
std::string datum(const Series& s) {
  return fmt::format(R"({{"name":{},"mark":{},"points":{}}})", datum(s.name),
                     static_cast<int>(s.mark), datum(s.points));
}
std::string datum(const Axis& a) {
  return fmt::format(R"({{"label":{},"unit":{},"log":{},"min":{},"max":{}}})", datum(a.label),
                     datum(a.unit), a.logarithmic, datum(a.min), datum(a.max));
}
std::string datum(const Band& b) {
  return fmt::format("[{},{},{}]", datum(b.from), datum(b.to), datum(b.label));
}
std::string datum(const Level& l) { return fmt::format("[{},{}]", datum(l.y), datum(l.label)); }
std::string datum(const SpanKind& k) {
  return fmt::format("[{},{}]", datum(k.name), static_cast<int>(k.tone));
}

// A list for each row. A span is four numbers in it, and then its note if it has one: the ms since
// the previous one began, before its streaming and of its streaming; and its kind.
std::string packed_spans(const Timeline& timeline) {
  std::vector<std::string> rows(timeline.rows.size());
  std::vector<std::int64_t> previous(rows.size());
  const auto ms = [](double seconds) { return std::llround(seconds * 1000); };
  for (const Span& span : timeline.spans) {
    std::string& row = rows.at(span.row);
    const std::int64_t from = ms(span.from_s);
    fmt::format_to(std::back_inserter(row), "{}{},{},{},{}", row.empty() ? "" : ",",
                   from - std::exchange(previous[span.row], from),
                   ms(span.to_s - span.from_s - span.streaming_s), ms(span.streaming_s), span.kind);
    if (!span.note.empty()) row += ',' + datum(span.note);
  }
  return fmt::format("[[{}]]", fmt::join(rows, "],["));
}

template <class T>
std::string datum(const std::vector<T>& items) {
  std::string out = "[";
  for (const T& item : items) out.append(out.size() > 1 ? "," : "").append(datum(item));
  return out + "]";
}

template <class Titled>
std::string card(const Titled& part, std::string_view style, std::string_view content) {
  return fmt::format("<section class=\"card {}\">\n{}{}{}</section>\n", style,
                     element("h3", part.title), element("p", part.caption, "caption"), content);
}

std::string canvas(const std::string& title, std::string_view data) {
  return fmt::format(
      "<div class=\"plot\"><canvas role=\"img\" aria-label=\"{}\"></canvas></div>\n"
      "<script type=\"application/json\">{}</script>\n",
      escaped(title), data);
}

std::string html(const Heading& heading) { return element("h2", heading.text); }
std::string html(const Text& text) { return prose(text.text); }

std::string html(const Table& table) {
  std::string rows;
  for (std::size_t r = 0; r < table.rows.size(); ++r) {
    rows += "<tr>";
    for (std::size_t c = 0; c < table.rows[r].size(); ++c) {
      std::string cell = escaped(table.rows[r][c]);
      if (c == 0 && r > 0 && r <= table.links.size() && !table.links[r - 1].empty()) {
        cell = fmt::format("<a href=\"{}\">{}</a>", link_to(table.links[r - 1]), cell);
      }
      rows += fmt::format("<{0}>{1}</{0}>", r == 0 ? "th" : "td", cell);
    }
    rows += "</tr>\n";
  }
  std::string content = "<table>\n" + rows + "</table>\n";
  for (const std::string& note : table.notes) content += element("p", note, "note");
  return card(table, table.numbers ? "wide numbers" : "wide", content);
}

std::string html(const Chart& chart) {
  const auto empty = [](const Series& series) { return series.points.empty(); };
  if (std::all_of(chart.series.begin(), chart.series.end(), empty)) return "";
  const std::string data =
      fmt::format(R"({{"x":{},"y":{},"series":{},"bands":{},"levels":{},"categories":{}}})",
                  datum(chart.x), datum(chart.y), datum(chart.series), datum(chart.bands),
                  datum(chart.levels), datum(chart.categories));
  return card(chart, "chart", canvas(chart.title, data));
}

std::string html(const Timeline& timeline) {
  if (timeline.spans.empty()) return "";
  const std::string data =
      fmt::format(R"({{"rows":{},"kinds":{},"bands":{},"opening":{},"spans":{}}})",
                  datum(timeline.rows), datum(timeline.kinds), datum(timeline.bands),
                  timeline.opening ? datum(*timeline.opening) : "null", packed_spans(timeline));
  return card(timeline, "wide timeline", canvas(timeline.title, data));
}

std::string heat_cell(const Heatmap& map, std::size_t row, std::size_t column, double best) {
  const std::optional<double>& value = map.values.at(row).at(column);
  if (!value) return "<td>-</td>";
  const auto of_best = map.less_is_better ? ratio(best, *value) : ratio(*value, best);
  const double heat = std::clamp(of_best.value_or(map.less_is_better ? 1 : 0), 0.0, 1.0);
  const std::string hover =
      fmt::format("{} {}, {} {}: {} {}", map.row_label, map.rows[row], map.column_label,
                  map.columns[column], figure_text(*value), map.unit);
  return fmt::format(R"(<td title="{}" style="background:hsl(214 70% {:.0f}%);color:{}">{}</td>)",
                     escaped(hover), 97 - 62 * heat, heat > 0.6 ? "#fff" : "#111",
                     figure_text(*value));
}

std::string html(const Heatmap& map) {
  double best = map.less_is_better ? HUGE_VAL : 0;
  for (const auto& row : map.values) {
    for (const auto& value : row) {
      if (value) best = map.less_is_better ? std::min(best, *value) : std::max(best, *value);
    }
  }
  std::string rows = fmt::format("<tr><th>{}</th><th colspan=\"{}\">{}</th></tr>\n<tr><th>{}</th>",
                                 escaped(map.unit), map.columns.size(), escaped(map.column_label),
                                 escaped(map.row_label));
  for (const std::string& column : map.columns) rows += "<th>" + escaped(column) + "</th>";
  for (std::size_t r = 0; r < map.rows.size(); ++r) {
    rows += "</tr>\n<tr><th>" + escaped(map.rows[r]) + "</th>";
    for (std::size_t c = 0; c < map.columns.size(); ++c) rows += heat_cell(map, r, c, best);
  }
  return card(
      map, "heatmap",
      "<table>\n" + rows + "</tr>\n</table>\n" + element("p", "Darker is better.", "caption"));
}

// Many would push the first chart off the screen, so the later ones are folded away.
std::string warnings_html(const std::vector<std::string>& warnings) {
  const bool folded = warnings.size() > kWarningsInView + 1;
  std::string out;
  for (std::size_t i = 0; i < warnings.size(); ++i) {
    if (folded && i == kWarningsInView) {
      out += fmt::format("<details><summary>{} more warnings</summary>\n", warnings.size() - i);
    }
    out += element("p", warnings[i], "warning");
  }
  return folded ? out + "</details>\n" : out;
}

std::string header(const Page& page) {
  std::string out = element("h1", page.title);
  if (page.simulated) out += element("span", "Simulated: no server was measured", "badge");
  if (page.reload_s > 0) out += element("span", "Still going", "badge");
  out += element("p", fmt::format("{}", fmt::join(page.facts, " · ")), "facts");
  out += element("p", page.answer, "answer");
  out += prose(page.finding, "finding");
  out += warnings_html(page.warnings);
  out += "<div class=\"figures\">\n";
  for (const Figure& figure : page.figures) {
    out +=
        fmt::format("<div>{}{}{}{}</div>\n", element("p", figure.label), element("b", figure.value),
                    element("span", figure.unit), element("p", figure.detail));
  }
  return out + "</div>\n";
}

}  // namespace

std::string to_html(const Page& page) {
  std::string body;
  for (const Part& part : page.parts) {
    body += std::visit([](const auto& content) { return html(content); }, part);
  }
  const std::string reload =
      page.reload_s > 0
          ? fmt::format("<meta http-equiv=\"refresh\" content=\"{}\">\n", page.reload_s)
          : "";
  return fmt::format(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,">
{}<title>{}</title>
<style>{}</style>
</head>
<body>
<header>
{}</header>
<main>
{}</main>
<footer>Reprise {}</footer>
<script>{}</script>
<script>{}</script>
</body>
</html>
)",
                     reload, escaped(page.title), style_sheet(), header(page), body,
                     REPRISE_VERSION, chart_library(), script());
}

Path place_in(const Path& folder, const char* marker, const char* spare) {
  // A killed run may have no page yet, but gets one from reprise report.
  const bool taken =
      exists(folder / kRunInfoFile) || (exists(folder / kFileName) && !exists(folder / marker));
  return folder / (taken || exists(folder / spare) ? spare : kFileName);
}

Path write(const Page& page, const Path& folder) {
  write_file(folder / kFileName, to_html(page));
  return folder / kFileName;
}

}  // namespace reprise::page
