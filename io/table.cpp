#include "io/table.h"

#include <boost/algorithm/string.hpp>
#include <boost/tokenizer.hpp>
#include <utility>

#include "engine/error.h"
#include "io/text.h"

namespace ingot {
namespace {

constexpr std::string_view kSeparators = ",;\t| ";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Moves the rest of each quoted cell that has line breaks up to its first line. The lines that it
// came from stay, empty, so that messages keep their line numbers. A quote that never closes at the
// end of a cell is a stray one, and joins nothing.
void join_quoted_breaks(std::vector<std::string>& lines) {
  const auto is_separator = [](char c) { return kSeparators.find(c) != std::string_view::npos; };
  bool is_open = false;
  size_t opened = 0, row = 0;  // the lines on which the present quote and the present row began
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string line = lines[i];
    if (!is_open && line.starts_with('#')) continue;
    if (!is_open) row = i;
    for (size_t at = 0; (at = line.find('"', at)) != std::string::npos; ++at) {
      if (is_open && line[at + 1] == '"') {
        ++at;
      } else if (is_open && (at + 1 == line.size() || is_separator(line[at + 1]))) {
        for (size_t next = opened + 1; next <= i; ++next)
          lines[row] += ' ' + std::exchange(lines[next], {});
        is_open = false;
      } else {
        if (is_open && opened < i) row = i;
        is_open = at == 0 || is_separator(line[at - 1]);
        opened = i;
      }
    }
  }
}

void add_rows(Table& table, const std::vector<std::string>& lines, size_t first, char separator) {
  for (size_t i = first; i < lines.size(); ++i) {
    Table::Row row{int(i + 1), cells_of(lines[i], separator)};
    // Not every leading # starts a comment: "#N/A" is an error to report, and "#1" may be a name.
    const bool comment =
        lines[i].starts_with("# ") || (lines[i].starts_with('#') && row.cells.size() == 1);
    if (row.cells.empty() || comment || row.cells == table.header) continue;
    if (row.cells.size() > table.header.size()) {
      refuse("{}: has {} cells, and the header {}. Look for a stray separator or a decimal comma",
             table.place(row), row.cells.size(), table.header.size());
    }
    row.cells.resize(table.header.size());
    table.rows.push_back(std::move(row));
  }
}

}  // namespace

std::vector<std::string> read_lines(const fs::path& path, size_t size_limit) {
  std::string text = read_file(path, size_limit);
  if (text.find('\0') != std::string::npos)
    refuse("{}: is not UTF-8 text. Save it as UTF-8", path.string());
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  boost::replace_all(text, "\u00A0", " ");  // no-break spaces come with pasted text
  boost::replace_all(text, "\r\n", "\n");
  return split_text(text, "\r\n");
}

std::string line_of(const fs::path& path, size_t number) {
  return fmt::format("{}, line {}", path.string(), number);
}

std::vector<std::string> cells_of(const std::string& line, char separator) {
  const boost::escaped_list_separator<char> params("", {separator}, "\"");
  std::vector<std::string> cells;
  for (const std::string& cell : boost::tokenizer(line, params))
    cells.push_back(boost::trim_copy(cell));
  if (separator == ' ') std::erase(cells, "");
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

std::optional<double> number_in_cell(const std::string& cell) {
  std::string text = boost::replace_all_copy(cell, "\u2212", "-");
  std::ranges::replace(text, ',', '.');
  return parse_number(text);
}

std::optional<size_t> Table::column(std::string_view name) const {
  const auto named = [&](const std::string& given) { return same_name(given, name); };
  if (std::ranges::count_if(header, named) > 1)
    refuse("{}: has two columns named \"{}\". Rename one", source.string(), name);
  const auto found = std::ranges::find_if(header, named);
  if (found == header.end()) return std::nullopt;
  return found - header.begin();
}

double Table::number(const Row& row, size_t column) const {
  if (const std::optional<double> value = number_in_cell(row.cells[column])) return *value;
  refuse("{}: has \"{:.40}\" under \"{}\", which must be a number", place(row), row.cells[column],
         header[column]);
}

std::string Table::place(const Row& row) const { return line_of(source, row.line); }

std::optional<Table> read_table(const fs::path& path, size_t size_limit,
                                const std::function<bool(const Table&)>& is_header) {
  std::vector<std::string> lines = read_lines(path, size_limit);
  join_quoted_breaks(lines);
  for (size_t i = 0; i < lines.size(); ++i) {
    // NumPy writes its header as a comment.
    const std::string line = boost::trim_left_copy_if(lines[i], boost::is_any_of("# "));
    for (const char separator : kSeparators) {
      Table table{path, cells_of(line, separator), {}};
      if (!is_header(table)) continue;
      add_rows(table, lines, i + 1, separator);
      return table;
    }
  }
  return std::nullopt;
}

}  // namespace ingot
