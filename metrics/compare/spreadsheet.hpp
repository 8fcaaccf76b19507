// CSV as spreadsheets save it: any usual separator, rows above the header, formatted numbers.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"

namespace reprise {

class Spreadsheet {
 public:
  struct Row {
    std::size_t line = 0;
    std::vector<std::string> cells;
  };

  // The header is the first row with all of `required`, whatever their case and spacing. The cells
  // of `numeric` columns decide whether the decimal mark is a point or a comma. Throws InputError.
  Spreadsheet(const Path& file, const std::vector<std::string>& required,
              const std::vector<std::string>& numeric);

  // Below the header, without empty rows, # comments and repeats of the header.
  const std::vector<Row>& rows() const { return rows_; }
  Where where(const Row& row) const { return {file_, row.line}; }

  // Empty if the cell is, or if there is no such column.
  std::string text(const Row& row, const std::string& column) const;
  // Never negative. Throws InputError if the cell is no number, or could be two.
  std::optional<double> number(const Row& row, const std::string& column) const;

 private:
  void take_rows(const std::vector<Row>& all, std::size_t header);
  void find_decimal_mark(const std::vector<std::string>& numeric);

  Path file_;
  char separator_ = ',';
  char decimal_mark_ = 0;  // 0: the file does not show which.
  std::multimap<std::string, std::size_t> columns_;
  std::vector<Row> rows_;
};

}  // namespace reprise
