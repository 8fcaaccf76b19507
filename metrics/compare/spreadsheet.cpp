#include "metrics/compare/spreadsheet.hpp"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <set>

#include "base/byte_order_mark.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

constexpr std::size_t kLargestSpreadsheet = std::size_t{4} << 20;
constexpr std::string_view kNoBreakSpace = "\u00a0";
const char* const kSaveAsUtf8 = "In the spreadsheet, save it as \"CSV UTF-8\".";

using SheetRows = std::vector<Spreadsheet::Row>;

struct SheetParse {
  SheetRows rows{1};
  std::size_t line = 1;
  std::size_t open_quote_line = 0;
};

SheetParse parse_sheet(std::string_view text, char separator) {
  const auto on_cell = [](void* bytes, std::size_t size, void* to) {
    auto& parse = *static_cast<SheetParse*>(to);
    const std::string cell{static_cast<const char*>(bytes), size};
    if (parse.rows.back().cells.empty()) parse.rows.back().line = parse.line;
    parse.rows.back().cells.emplace_back(trimmed(replaced(cell, kNoBreakSpace, " ")));
  };
  const auto on_row = [](int, void* to) { static_cast<SheetParse*>(to)->rows.emplace_back(); };
  SheetParse parse;
  csv_parser parser{};
  csv_init(&parser, CSV_APPEND_NULL);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });
  // A line at a time, so that rows know their line numbers.
  for (; !text.empty(); ++parse.line) {
    std::size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
    if (text.substr(end - 1, 2) == "\r\n") ++end;
    const std::string_view line = without_byte_order_mark(text.substr(0, end));
    csv_parse(&parser, line.data(), line.size(), on_cell, on_row, &parse);
    text.remove_prefix(end);
    if (parser.quoted == 0) parse.open_quote_line = 0;
    if (parser.quoted != 0 && parse.open_quote_line == 0) parse.open_quote_line = parse.line;
  }
  csv_free(&parser);
  return parse;
}

// "Tokens/s per chip" and "tokens_per_s_per_chip" are the same column.
std::string column_key(std::string_view name) {
  std::string key = replaced(replaced(lower_case(name), "/", "per"), "$", "usd");
  std::erase_if(key, [](unsigned char c) { return std::isalnum(c) == 0; });
  return key;
}

std::vector<std::string> missing_columns(const Spreadsheet::Row& row,
                                         std::vector<std::string> required) {
  for (const std::string& cell : row.cells) {
    std::erase_if(required, [&](const auto& name) { return column_key(name) == column_key(cell); });
  }
  return required;
}

// Without a dollar sign, or the spaces and apostrophes that group digits.
std::string bare_number(const std::string& cell) {
  std::string text = lower_case(cell);
  for (const char* noise : {"us$", "usd", "$"}) text = replaced(text, noise, "");
  text = trimmed(text);
  if (text.starts_with('\'') || text.starts_with('+')) text.erase(0, 1);
  for (const char* gap : {"\u202f", "\u2009", "\u2019", " ", "'"}) {
    text = replaced(text, gap, "_");
  }
  return text;
}

char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

// Absent unless its digits are grouped in threes (or, as in India, twos) before `decimal_mark`.
std::optional<double> read_with_mark(std::string text, char decimal_mark) {
  std::replace(text.begin(), text.end(), other_mark(decimal_mark), '_');
  const std::size_t point = std::min(text.find(decimal_mark), text.size());
  const std::vector<std::string> groups = split(text.substr(0, point), '_');
  if (groups.size() > 1) {
    const auto odd = [](const std::string& group) { return group.size() < 2 || group.size() > 3; };
    if (groups[0].empty() || groups[0].size() > 3 || groups[0][0] == '0') return std::nullopt;
    if (groups.back().size() != 3 || std::any_of(groups.begin() + 1, groups.end(), odd)) {
      return std::nullopt;
    }
  }
  std::string plain;
  for (const std::string& group : groups) plain += group;
  if (point < text.size()) plain += '.' + text.substr(point + 1);
  double value = 0;
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  const bool whole = error == std::errc{} && end == plain.data() + plain.size();
  return whole && std::isfinite(value) && value >= 0 ? std::optional{value} : std::nullopt;
}

}  // namespace

Spreadsheet::Spreadsheet(const Path& file, const std::vector<std::string>& required,
                         const std::vector<std::string>& numeric)
    : file_{file} {
  const std::string text = read_file(file, kLargestSpreadsheet) + '\n';
  if (text.find('\0') != std::string::npos) {
    throw InputError{{file}, "not UTF-8 text: it may be UTF-16 or a workbook", kSaveAsUtf8};
  }
  std::vector<std::string> fewest = required;
  Where nearest{file};
  for (const char separator : {',', ';', '\t', '|'}) {
    const SheetParse parse = parse_sheet(text, separator);
    for (std::size_t i = 0; i < parse.rows.size(); ++i) {
      const std::vector<std::string> missing = missing_columns(parse.rows[i], required);
      if (missing.size() < fewest.size()) {
        fewest = missing;
        nearest.line = parse.rows[i].line;
      }
      if (!missing.empty()) continue;
      if (parse.open_quote_line != 0) {
        throw InputError{{file, parse.open_quote_line}, "a quote is never closed", "Close it."};
      }
      separator_ = separator;
      take_rows(parse.rows, i);
      find_decimal_mark(numeric);
      return;
    }
  }
  std::string names;
  for (const std::string& name : required) names.append(names.empty() ? "" : ", ").append(name);
  throw InputError{nearest, fmt::format("no column is named {}", fewest.front()),
                   fmt::format("The header row needs the columns {}.", names)};
}

void Spreadsheet::take_rows(const std::vector<Row>& all, std::size_t header) {
  const std::vector<std::string>& names = all[header].cells;
  for (std::size_t i = 0; i < names.size(); ++i) columns_.emplace(column_key(names[i]), i);
  for (std::size_t i = header + 1; i < all.size(); ++i) {
    Row row = all[i];
    if (row.cells == names) continue;
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.empty() || row.cells[0].starts_with("# ")) continue;
    if (row.cells.size() > names.size()) {
      throw InputError{
          where(row), fmt::format("{} cells under a header of {}", row.cells.size(), names.size()),
          fmt::format("Put quotes around a name or number that contains \"{}\".", separator_)};
    }
    rows_.push_back(std::move(row));
  }
}

void Spreadsheet::find_decimal_mark(const std::vector<std::string>& numeric) {
  std::set<char> proven;
  for (const Row& row : rows_) {
    for (const std::string& column : numeric) {
      const std::string cell = bare_number(text(row, column));
      const bool point = read_with_mark(cell, '.').has_value();
      if (point != read_with_mark(cell, ',').has_value()) proven.insert(point ? '.' : ',');
    }
  }
  if (proven.size() == 1) decimal_mark_ = *proven.begin();
  // Where the decimal mark is a comma, spreadsheets separate cells with something else.
  if (proven.empty() && separator_ == ',') decimal_mark_ = '.';
}

std::string Spreadsheet::text(const Row& row, const std::string& column) const {
  const std::string key = column_key(column);
  if (columns_.count(key) > 1) {
    throw InputError{{file_}, "two columns are named " + column, "Rename one of them."};
  }
  const auto found = columns_.find(key);
  if (found == columns_.end() || found->second >= row.cells.size()) return "";
  const std::string& cell = row.cells[found->second];
  if (json_string(cell).find("\ufffd") != std::string::npos) {
    throw InputError{where(row), column + " is not UTF-8 text", kSaveAsUtf8};
  }
  return cell;
}

std::optional<double> Spreadsheet::number(const Row& row, const std::string& column) const {
  const std::string cell = text(row, column);
  if (cell.empty()) return std::nullopt;
  const std::optional<double> point = read_with_mark(bare_number(cell), '.');
  const std::optional<double> comma = read_with_mark(bare_number(cell), ',');
  const std::string quoted = fmt::format("{} \"{}\"", column, printable(cell, 60));
  if (!point && !comma) {
    throw InputError{where(row), quoted + " is not a number of 0 or more",
                     "Write it like 1234.5, in the unit of the column's name."};
  }
  if (!point || !comma || point == comma) return point ? point : comma;
  if (decimal_mark_ != 0) return decimal_mark_ == '.' ? point : comma;
  throw InputError{where(row), fmt::format("{} could be {} or {}", quoted, *point, *comma),
                   "Save the numbers without thousands separators, or with another number of "
                   "decimals than three."};
}

}  // namespace reprise
