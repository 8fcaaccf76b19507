#include <fmt/core.h>

#include <cctype>

#include "base/text.hpp"
#include "metrics/compare/inputs.hpp"
#include "metrics/compare/spreadsheet.hpp"

namespace reprise {
namespace {

const char* const kSpeedColumn = "p90_interactivity";
const char* const kThroughputColumn = "tokens_per_s_per_chip";

std::optional<double> positive_cell(const Spreadsheet& sheet, const Spreadsheet::Row& row,
                                    const std::string& column) {
  const std::optional<double> value = sheet.number(row, column);
  if (value && (*value < 1e-9 || *value > 1e15)) {
    throw InputError{sheet.where(row), fmt::format("{} cannot be {}", column, *value),
                     "Correct the cell, or remove the row."};
  }
  return value;
}

// A property of the configuration, which any of its rows may give.
template <class T>
void take_property(std::optional<T>& to, std::optional<double> cell, const std::string& column,
                   const Where& at) {
  if (!cell) return;
  if (to && *to != *cell) {
    throw InputError{at, fmt::format("{} is {} here and {} in an earlier row", column, *cell, *to),
                     "Give one value for a configuration, or use two names."};
  }
  to = static_cast<T>(*cell);
}

void add_csv_row(Configuration& c, const Spreadsheet& sheet, const Spreadsheet::Row& row) {
  const auto needed = [&](const char* column) {
    if (const auto value = positive_cell(sheet, row, column)) return *value;
    throw InputError{sheet.where(row), fmt::format("{} is empty", column),
                     "Fill it in, or remove the row."};
  };
  c.measurements.push_back({.interactivity = needed(kSpeedColumn),
                            .throughput = needed(kThroughputColumn),
                            .ttft_s = sheet.number(row, "p90_ttft_s"),
                            .lanes = sheet.number(row, "concurrency")});
  const Where at = sheet.where(row);
  take_property(c.usd_per_chip_hour, positive_cell(sheet, row, "usd_per_chip_hour"),
                "usd_per_chip_hour", at);
  take_property(c.kw_per_chip, positive_cell(sheet, row, "kw_per_chip"), "kw_per_chip", at);
  const std::optional<double> drafts = sheet.number(row, "draft_length");
  if (drafts > 1000) throw InputError{at, "draft_length is above 1,000", "Correct the cell."};
  take_property(c.draft_length, drafts, "draft_length", at);
}

void warn_of_lookalikes(std::vector<Configuration>& all) {
  std::map<std::string, std::string> first_names;
  for (Configuration& c : all) {
    std::string letters = lower_case(c.name);
    std::erase_if(letters,
                  [](unsigned char byte) { return byte < 0x80 && std::isalnum(byte) == 0; });
    const std::string& first = first_names.emplace(letters, c.name).first->second;
    if (first != c.name) c.warnings.push_back(fmt::format("it is kept apart from \"{}\"", first));
  }
}

}  // namespace

std::vector<Configuration> read_csv_configurations(const Path& file) {
  const Spreadsheet sheet{
      file,
      {"config", kSpeedColumn, kThroughputColumn},
      {kSpeedColumn, kThroughputColumn, "usd_per_chip_hour", "kw_per_chip", "p90_ttft_s"}};
  std::vector<Configuration> all;
  std::vector<std::string> warnings;
  std::map<std::string, std::string> spellings;  // As in a spreadsheet, case does not count.
  for (const Spreadsheet::Row& row : sheet.rows()) {
    const std::string name = sheet.text(row, "config");
    const std::string word = lower_case(name);
    if ((sheet.text(row, kSpeedColumn).empty() && sheet.text(row, kThroughputColumn).empty()) ||
        word == "total" || word == "grand total" || word == "sum" || word == "average") {
      warnings.push_back(sheet.where(row).text() + " is left out: it holds no run");
      continue;
    }
    if (name.empty()) {
      throw InputError{sheet.where(row), "config is empty",
                       "Name the configuration in every row; unmerge merged cells."};
    }
    Configuration& configuration =
        configuration_named(all, spellings.emplace(word, name).first->second);
    configuration.chips = 1;
    configuration.per_chip = true;
    add_csv_row(configuration, sheet, row);
  }
  if (all.empty()) throw InputError{{file}, "no run below the header", "Add a row for each run."};
  all.back().warnings = warnings;
  warn_of_lookalikes(all);
  return all;
}

}  // namespace reprise
