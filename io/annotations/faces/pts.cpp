// 300-W's format: "version: 1", "n_points: 68", "{", a line "x y" for each point, and "}".
#include <boost/algorithm/string.hpp>

#include "io/annotations/faces/formats.h"
#include "io/table.h"
#include "io/text.h"

namespace ingot {
namespace {

constexpr size_t kLargestPts = size_t{1} << 20;

// Splits a line into words. Commas are decimal in "1,5 2,5", but separate in "1.5,2.5" and "1, 2".
std::vector<std::string> pts_words(std::string line) {
  boost::replace_all(line, ", ", " ");
  boost::trim_if(line, boost::is_any_of(" \t,;"));
  std::vector<std::string> words = split_text(line, " \t;");
  if (words.size() == 1) words = split_text(line, ",");
  std::erase(words, "");
  return words;
}

}  // namespace

FaceRecord faces::read_pts(const fs::path& path, int origin) {
  const std::vector<std::string> lines = read_lines(path, kLargestPts);
  FaceRecord face{path, {}};
  std::optional<int64_t> stated;
  size_t stated_at = 0;
  bool opened = false;
  bool closed = false;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string line = lines[i].substr(0, lines[i].find('#'));
    const std::vector<std::string> words = pts_words(line);
    if (words.empty()) continue;
    with_context(line_of(path, i + 1), [&] {
      if (closed) refuse("follows the closing brace. Keep one face in each file");
      if (words[0] == "{" || words[0] == "}") {
        (words[0] == "{" ? opened : closed) = true;
      } else if (opened || !face.points.empty() || number_in_cell(words[0])) {
        if (words.size() != 2)
          refuse("has \"{:.40}\" where a point should be. Write x and y", line);
        face.points.push_back(
            {coordinate(words[0]) - float(origin), coordinate(words[1]) - float(origin)});
      } else if (const size_t colon = line.find(':');
                 same_name(boost::trim_copy(line.substr(0, colon)), "n_points")) {
        stated =
            parse_integer(boost::trim_copy_if(line.substr(colon + 1), boost::is_any_of(" \t,;")));
        stated_at = i + 1;
      }
    });
  }
  if (stated && *stated != std::ssize(face.points)) {
    refuse("{}: says {} points, and the file has {}, which is a wrong point count. Correct it",
           line_of(path, stated_at), *stated, face.points.size());
  }
  if (face.points.empty()) refuse("{}: holds no points. Correct it, or remove it", path.string());
  if (opened && !closed)
    refuse("{}: has no closing brace, so it may be cut short. Correct it",
           line_of(path, lines.size()));
  if (stated) face.place = line_of(path, stated_at);
  return face;
}

std::string to_pts_text(const Points& points, int origin) {
  std::string text = fmt::format("version: 1\nn_points: {}\n{{\n", points.size());
  for (const auto& [x, y] : points)
    text += fmt::format("{:.3f} {:.3f}\n", x + float(origin), y + float(origin));
  return text + "}\n";
}

}  // namespace ingot
