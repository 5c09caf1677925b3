// Tolerant readers for text files and CSV-like tables, as spreadsheets and people save them.
#pragma once

#include <optional>

#include "io/files.h"

namespace ingot {

// Reads UTF-8 text with any style of line ending, and drops a byte-order mark.
std::vector<std::string> read_lines(const fs::path& path, size_t size_limit);
// Returns "PATH, line N" for a message. Lines count from 1.
std::string line_of(const fs::path& path, size_t number);
// Splits a line into trimmed, unquoted cells, and drops the empty ones at its end.
std::vector<std::string> cells_of(const std::string& line, char separator);
// Parses a number, and takes a comma for the decimal mark.
std::optional<double> number_in_cell(const std::string& cell);

struct Table {
  struct Row {
    int line;                        // counted from 1
    std::vector<std::string> cells;  // trimmed, and as many as the header's
  };

  fs::path source;
  std::vector<std::string> header;
  std::vector<Row> rows;

  // Finds a column by same_name. Refuses a name that two columns share.
  std::optional<size_t> column(std::string_view name) const;
  // Refuses a cell that is not a finite number.
  double number(const Row& row, size_t column) const;
  std::string place(const Row& row) const;
};

// The header is the first line that `is_header` accepts when it is split at commas, semicolons,
// tabs, bars or spaces. Lines above it, empty rows and "# " comments are skipped. Returns nothing
// if no line is accepted.
std::optional<Table> read_table(const fs::path& path, size_t size_limit,
                                const std::function<bool(const Table&)>& is_header);

}  // namespace ingot
