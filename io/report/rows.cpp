#include "io/report/rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

namespace ingot {
namespace {

using Cells = std::vector<std::string>;

bool is_undefined(const Json& value) {
  return value.is_null() || (value.is_number_float() && std::isnan(value.get<double>()));
}

// Returns the header, and then each row.
std::vector<Cells> formatted(const Json& rows, std::string (*format)(const Json&)) {
  std::vector<Cells> lines;
  for (const Json& row : rows) {
    if (lines.empty()) {
      Cells& header = lines.emplace_back();
      for (const auto& [key, value] : row.items()) header.push_back(format(key));
    }
    std::ranges::transform(row, std::back_inserter(lines.emplace_back()), format);
  }
  return lines;
}

std::string csv_cell(const Json& value) {
  if (is_undefined(value)) return {};
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  if (!value.is_string()) return value.dump();
  std::string text = as_utf8(value.get<std::string>());
  const size_t start = text.find_first_not_of(" \t\r\n");
  if (start != std::string::npos && std::string_view("=+-@").find(text[start]) != std::string::npos)
    text.insert(0, "'");
  // Where a spreadsheet splits at semicolons or tabs, one inside a name must not start a cell.
  if (text.find_first_of("\",;\t\r\n") == std::string::npos) return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

size_t code_points(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

std::string cell_text(const Json& value) {
  if (is_undefined(value)) return "none";
  if (value.is_number_float()) return fmt::format("{:.4f}", value.get<double>());
  if (!value.is_string()) return value.dump();
  std::string text = as_utf8(value.get<std::string>());
  std::ranges::replace_if(text, [](unsigned char c) { return std::iscntrl(c); }, '?');
  return text;
}

std::string to_aligned_text(const Json& rows) {
  if (rows.empty()) return {};
  const std::vector<Cells> lines = formatted(rows, cell_text);
  std::vector<size_t> widths(lines[0].size());
  for (const Cells& line : lines) {
    for (size_t c = 0; c < widths.size(); ++c)
      widths[c] = std::max(widths[c], code_points(line.at(c)));
  }
  std::string text;
  for (const Cells& line : lines) {
    for (size_t c = 0; const Json& first : rows[0]) {
      const std::string padding(widths[c] - code_points(line[c]), ' ');
      text += (c > 0 ? "  " : "") + (first.is_string() ? line[c] + padding : padding + line[c]);
      ++c;
    }
    text += '\n';
  }
  return text;
}

std::string to_csv_text(const Json& rows) {
  std::string text;
  for (const Cells& line : formatted(rows, csv_cell))
    text += fmt::format("{}\r\n", fmt::join(line, ","));
  return text;
}

}  // namespace ingot
