// The two formats with one face on each line: STAR's TSV, and WFLW's own lists.
#include <boost/algorithm/string.hpp>

#include "io/annotations/faces/formats.h"
#include "io/image/photograph.h"
#include "io/table.h"
#include "io/text.h"

namespace ingot::faces {
namespace {

constexpr size_t kTsvColumns = 6;  // an optional seventh holds tags
constexpr size_t kWflwCoordinates = 196;
constexpr std::array kWflwTags{"large_pose", "expression", "illumination",
                               "makeup",     "occlusion",  "blur"};
constexpr size_t kWflwNumbers = kWflwCoordinates + 4 + kWflwTags.size();

std::vector<float> comma_list(std::string cell) {
  boost::trim_right_if(cell, boost::is_any_of(", "));
  std::vector<float> numbers;
  if (cell.empty()) return numbers;
  for (const std::string& word : split_text(cell, ",")) numbers.push_back(coordinate(word));
  return numbers;
}

Points pairs_of(std::span<const float> numbers) {
  if (numbers.empty() || numbers.size() % 2 != 0)
    refuse("has {} coordinates, which is a wrong point count: each point has two. Correct it",
           numbers.size());
  Points points(numbers.size() / 2);
  for (size_t i = 0; i < points.size(); ++i) points[i] = {numbers[2 * i], numbers[2 * i + 1]};
  return points;
}

std::vector<std::string> tags_of(std::span<const float> flags, bool is_wflw) {
  std::vector<std::string> tags;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] != 0) tags.push_back(is_wflw ? kWflwTags[i] : fmt::format("tag_{}", i + 1));
  }
  return tags;
}

// Splits a TSV row. A spreadsheet may have saved it with another separator and quoted lists.
std::vector<std::string> tsv_cells(const std::string& line) {
  for (const char separator : std::string_view("\t;|, ")) {
    std::vector<std::string> cells = cells_of(line, separator);
    if (cells.size() > kTsvColumns && parse_integer(cells[0]) && is_photograph(cells[1]))
      cells.erase(cells.begin());  // pandas numbers the rows
    if (cells.size() == kTsvColumns + 2 && cells.back().empty()) cells.pop_back();
    if (cells.size() == kTsvColumns || cells.size() == kTsvColumns + 1) return cells;
  }
  return cells_of(line, '\t');
}

void read_tsv_row(const std::string& line, FaceRecord& face) {
  const std::vector<std::string> cells = tsv_cells(line);
  if (cells.size() != kTsvColumns && cells.size() != kTsvColumns + 1) {
    refuse(
        "has {} columns. Give the image, five points, the landmarks, scale, center_w, center_h and "
        "any tags, between tabs",
        cells.size());
  }
  // Upstream's files start each path with one of its authors' folders.
  const std::string path = "/" + boost::replace_all_copy(cells[0], "\\", "/");
  const auto folder = boost::find_last(path, "/rawImages/");
  face.image = folder ? std::string(folder.end(), path.end()) : cells[0];
  face.points = pairs_of(comma_list(cells[2]));
  face.crop = Square{{coordinate(cells[4]), coordinate(cells[5])}, 200 * coordinate(cells[3])};
  if (face.crop->side <= 0)
    refuse("has a box of no size (scale {}). Correct it, or remove the face", cells[3]);
  const std::vector<float> flags = comma_list(cells.size() > kTsvColumns ? cells.back() : "");
  face.tags = tags_of(
      flags, flags.size() == kWflwTags.size() && face.points.size() == kWflwCoordinates / 2);
}

struct WflwRow {
  std::vector<double> numbers;
  std::string rest;  // the image's path, which may contain spaces

  explicit WflwRow(std::string_view line) {
    constexpr std::string_view kBetween = " \t,;|\"";
    while (!line.empty()) {
      const std::string_view word = line.substr(0, line.find_first_of(kBetween));
      const std::optional<double> number = parse_number(word);
      if (!word.empty() && !number) break;
      if (number) numbers.push_back(*number);
      line.remove_prefix(std::max<size_t>(word.size(), 1));
    }
    rest = boost::trim_right_copy_if(std::string(line), boost::is_any_of(kBetween));
    // Drop any extra columns that follow the path.
    for (size_t end = rest.size(); end != std::string::npos && end > 0;
         end = rest.find_last_of(kBetween, end - 1)) {
      const size_t tail = std::min(end, std::string_view("a.jpeg").size());
      if (!is_photograph(rest.substr(end - tail, tail))) continue;
      rest.resize(end);
      break;
    }
  }
};

void read_wflw_row(const std::string& line, FaceRecord& face) {
  const WflwRow row(line);
  if (row.numbers.size() != kWflwNumbers && row.numbers.size() != kWflwCoordinates) {
    refuse(
        "has {} numbers before \"{:.40}\", which is a wrong point count. Give 196 coordinates, the "
        "box, six tags and the image",
        row.numbers.size(), row.rest);
  }
  std::vector<float> numbers(row.numbers.size());
  std::ranges::transform(row.numbers, numbers.begin(),
                         [](double value) { return coordinate(value); });
  face.image = row.rest;
  face.points = pairs_of(std::span(numbers).first(kWflwCoordinates));
  if (numbers.size() == kWflwCoordinates) return;
  const std::span<const float> box = std::span(numbers).subspan(kWflwCoordinates, 4);
  face.detected = square_of_box(box[0], box[1], box[2] - box[0], box[3] - box[1]);
  face.tags = tags_of(std::span(numbers).last(kWflwTags.size()), /*is_wflw=*/true);
}

// Tells a title or header from a damaged row. A heading names no image, and has either few numbers
// or just the column numbers 0, 1, 2 and so on.
bool is_heading(const std::string& line) {
  const std::vector<std::string> words = split_text(line, " \t,;|\"");
  int64_t numbers = 0;
  bool counts_up = true;
  for (const std::string& word : words) {
    if (const std::optional<double> number = parse_number(word))
      counts_up &= *number == double(numbers++);
  }
  return (numbers < 6 || counts_up) &&
         std::ranges::none_of(words, [](auto& word) { return is_photograph(word); });
}

FaceFile read_rows(const fs::path& path, void (*read_row)(const std::string&, FaceRecord&)) {
  const std::vector<std::string> lines = read_lines(path, kLargestFile);
  FaceFile file;
  std::vector<std::string_view> headings;  // concatenated files repeat them
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string& line = lines[i];
    const bool comment = line.starts_with("# ") || (line.starts_with('#') && is_heading(line));
    if (comment || line.find_first_not_of(" \t,;|\"") == std::string::npos) continue;
    if (file.faces.empty() && file.problems.empty() && headings.size() < 20 && is_heading(line)) {
      headings.emplace_back(line);
    } else if (std::ranges::count(headings, line) == 0) {
      add_face(file, line_of(path, i + 1), [&](FaceRecord& face) { read_row(line, face); });
    }
  }
  return file;
}

}  // namespace

bool is_tsv_row(const std::string& line) {
  const std::vector<std::string> cells = tsv_cells(line);
  return cells.size() >= kTsvColumns && fs::path(cells[0]).has_extension() &&
         !parse_number(cells[0]) && std::ranges::count(cells[2], ',') > 0 &&
         std::ranges::count(line, ',') > 5;
}

bool is_wflw_row(const std::string& line) {
  const WflwRow row(line);
  return row.numbers.size() >= kWflwCoordinates && is_photograph(row.rest);
}

FaceFile read_tsv(const fs::path& path) { return read_rows(path, read_tsv_row); }
FaceFile read_wflw(const fs::path& path) { return read_rows(path, read_wflw_row); }

}  // namespace ingot::faces
