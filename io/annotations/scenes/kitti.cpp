#include <boost/algorithm/string.hpp>

#include "engine/error.h"
#include "io/annotations/scenes/formats.h"
#include "io/table.h"
#include "io/text.h"

namespace ingot {
namespace {

constexpr size_t kLargestKittiFile = size_t{1} << 20;
constexpr size_t kMaxBadLines = 10;
constexpr std::array kLabelColumns{"type",  "truncation", "occlusion", "alpha", "left",   "top",
                                   "right", "bottom",     "height",    "width", "length", "x",
                                   "y",     "z",          "yaw",       "score"};

// Splits a line into words. A comma is a separator if a space follows it or if some word has
// several, and otherwise it is a decimal mark.
std::vector<std::string> kitti_words(std::string line) {
  line.erase(std::min(line.find('#') == 0 ? 0 : line.find(" # "), line.size()));
  std::erase_if(line, boost::is_any_of("\"'[]"));
  boost::replace_all(line, ", ", " ");
  boost::trim_if(line, boost::is_any_of(" \t,;|"));
  std::vector<std::string> words = split_text(line, " \t;|");
  if (std::ranges::any_of(words, [](auto& word) { return std::ranges::count(word, ',') > 1; }))
    words = split_text(line, " \t,");
  std::erase(words, "");
  return words;
}

bool is_number(const std::string& word) { return number_in_cell(word).has_value(); }

// Counts the heading lines to skip: a short title, a line of column names, or both. A title with
// nothing after it is not skipped, since it may be a truncated label.
size_t lines_of_heading(const std::vector<std::string>& lines) {
  constexpr size_t kLongestTitle = 10;
  bool titled = false;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::vector<std::string> words = kitti_words(lines[i]);
    if (words.empty()) continue;
    const auto numbers = std::ranges::count_if(words, is_number);
    const auto columns = std::ranges::count_if(kLabelColumns, [&](const char* name) {
      return std::ranges::any_of(words, [&](auto& word) { return same_name(word, name); });
    });
    if (numbers == 0 && columns > 1) return i + 1;
    if (titled) return i;
    titled =
        words.size() > 1 && words.size() <= kLongestTitle && !is_number(words[1]) && numbers < 2;
    if (!titled) break;
  }
  return 0;
}

double number_called(const char* name, const std::string& word) {
  const std::optional<double> value = number_in_cell(word);
  if (!value || std::abs(*value) >= 1e7)
    refuse("has \"{:.40}\" for {}, which must be a number under ten million", word, name);
  return *value;
}

NamedObject object_of(const std::vector<std::string>& words) {
  if (words.size() != kLabelColumns.size() - 1 && words.size() != kLabelColumns.size()) {
    refuse("has {} value{}, and a label has 15: {}. Correct it", words.size(),
           words.size() == 1 ? "" : "s", fmt::join(std::span(kLabelColumns).first(15), ", "));
  }
  if (is_number(words[0])) refuse("starts with a number. Write the class's name first");
  std::array<float, kLabelColumns.size()> v{};
  for (size_t i = 1; i < words.size(); ++i) v[i] = float(number_called(kLabelColumns[i], words[i]));
  const Rectangle box{v[4], v[5], v[6], v[7]};
  const Position foot{v[11], v[12], v[13]};
  const NamedObject named{words[0], {0, v[1], v[2], v[3], box, v[8], v[9], v[10], foot, v[14]}};
  if (box.width() < 0 || box.height() < 0)
    refuse("has a 2D box that ends before it starts. Write left, top, right and bottom");
  if (named.has_3d_box() && std::abs(named.object.yaw) > 10)
    refuse("has a yaw of {}. Write it in radians", named.object.yaw);
  return named;
}

template <size_t Count>
std::array<double, Count> numbers_of(const std::vector<std::string>& words, const char* what) {
  if (words.size() != Count)
    refuse("has {} values, and {} has {}. Correct it", words.size(), what, Count);
  std::array<double, Count> numbers;
  for (size_t i = 0; i < Count; ++i) numbers[i] = number_called("one of its values", words[i]);
  return numbers;
}

}  // namespace

std::vector<NamedObject> read_kitti_labels(const fs::path& path) {
  const std::vector<std::string> lines = read_lines(path, kLargestKittiFile);
  std::vector<NamedObject> objects;
  std::vector<std::string> problems;
  for (size_t i = lines_of_heading(lines); i < lines.size() && problems.size() < kMaxBadLines;
       ++i) {
    const std::vector<std::string> words = kitti_words(lines[i]);
    if (words.empty()) continue;
    collect_errors(problems, [&] {
      objects.push_back(with_context(line_of(path, i + 1), [&] { return object_of(words); }));
    });
  }
  if (!problems.empty()) refuse("{}", fmt::join(problems, "\n"));
  return objects;
}

Calibration read_calibration(const fs::path& path) {
  const std::vector<std::string> lines = read_lines(path, kLargestKittiFile);
  std::optional<Calibration> found;
  std::array<double, 12> first{};
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string line = boost::trim_left_copy_if(lines[i], boost::is_any_of(" \t\"'"));
    const size_t end = std::min(line.find_first_of(" \t:=,;|\"'"), line.size());
    if (!same_name(line.substr(0, end), "P2")) continue;
    with_context(line_of(path, i + 1), [&] {
      const std::vector<std::string> words =
          kitti_words(boost::trim_left_copy_if(line.substr(end), boost::is_any_of(" \t:=\"'")));
      // DAIR-V2X's converter writes the line once for each of KITTI's four cameras.
      const std::array projection = numbers_of<12>(words, "P2");
      if (found && projection != first) refuse("gives another P2 than an earlier line. Keep one");
      if (!found) found = {camera_of(first = projection), words[0]};
    });
  }
  if (!found) {
    refuse("{}: no line up to here, its last, starts with \"P2:\". Add the camera's 3x4 projection",
           line_of(path, std::max<size_t>(lines.size() - lines.back().empty(), 1)));
  }
  return *found;
}

Position read_ground(const fs::path& path) {
  const std::vector<std::string> lines = read_lines(path, kLargestKittiFile);
  std::optional<Position> found;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::vector<std::string> words = kitti_words(lines[i]);
    if (words.empty() || !is_number(words[0])) continue;  // KITTI's planes have a heading
    with_context(line_of(path, i + 1), [&] {
      if (found) refuse("gives a second plane. Keep one");
      const std::array plane = numbers_of<4>(words, "the plane \"a b c d\"");
      found = upward_normal(std::span(plane).first<3>());
    });
  }
  if (!found) refuse("{}: holds no plane. Write its four numbers, \"a b c d\"", path.string());
  return *found;
}

std::string to_kitti_line(const std::string& name, const RoadObject& o) {
  return fmt::format(
      "{} 0.0 0 {:.2f}\n", name,
      fmt::join(std::array{o.alpha, o.box.left, o.box.top, o.box.right, o.box.bottom, o.height,
                           o.width, o.length, o.foot.x, o.foot.y, o.foot.z, o.yaw, o.score},
                " "));
}

}  // namespace ingot
