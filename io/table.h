// Tables as spreadsheets and people save them.
#pragma once

#include <optional>

#include "io/files.h"

namespace ingot {

// With any line ends, and without a byte-order mark.
std::vector<std::string> read_lines(const fs::path& path, size_t size_limit);
// For a message. Lines count from 1.
std::string line_of(const fs::path& path, size_t number);
// Trimmed and unquoted, and without the empty cells at the end.
std::vector<std::string> cells_of(const std::string& line, char separator);
// A comma in it is the decimal mark.
std::optional<double> number_in_cell(const std::string& cell);

struct Table {
  struct Row {
    int line;                        // counted from 1
    std::vector<std::string> cells;  // trimmed, and as many as the header's
  };

  fs::path source;
  std::vector<std::string> header;
  std::vector<Row> rows;

  // Refuses a name that two columns have.
  std::optional<size_t> column(std::string_view name) const;
  // Refuses what is not one finite number.
  double number(const Row& row, size_t column) const;
  std::string place(const Row& row) const;
};

// The header is the first line that `is_header` accepts, split at commas, semicolons, tabs, bars or
// spaces. Lines above it, empty rows and comments after "# " are passed over. Nothing if none is
// found.
std::optional<Table> read_table(const fs::path& path, size_t size_limit,
                                const std::function<bool(const Table&)>& is_header);

}  // namespace ingot
