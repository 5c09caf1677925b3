#include "io/annotations/clicks.h"

#include "engine/error.h"
#include "io/documents.h"
#include "io/table.h"
#include "io/text.h"

namespace ingot {
namespace {

using Coordinates = Click::Coordinates;

constexpr size_t kLargestTable = size_t{1} << 22;

bool among(std::string_view word, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return same_name(word, name); });
}

Coordinates coordinates_named(const std::string& word, const std::string& place) {
  if (among(word, {"voxel", "voxels", "ijk"})) return Coordinates::voxel;
  if (among(word, {"ras", "world ras"})) return Coordinates::ras;
  if (among(word, {"lps", "world lps"})) return Coordinates::lps;
  refuse(
      "{}: its coordinates are \"{:.40}\", but must be voxel, ras or lps. A world position is ras "
      "in NIfTI, nibabel and 3D Slicer, and lps in DICOM and ITK",
      place, word);
}

// Returns nothing if the word means neither foreground nor background.
std::optional<bool> foreground_in(const std::string& word) {
  // 3D Slicer numbers its points, as in "foreground-2".
  const std::string name = word.substr(0, word.find_last_not_of("0123456789") + 1);
  if (parse_number(word) == 1 || among(name, {"foreground", "fg"})) return true;
  if (parse_number(word) == 0 || among(name, {"background", "bg"})) return false;
  return std::nullopt;
}

bool names_foreground(const std::string& word, const std::string& place) {
  if (const std::optional<bool> foreground = foreground_in(word)) return *foreground;
  refuse("{}: has \"{:.40}\", but a click is foreground or background. Name it so", place, word);
}

struct Columns {
  std::array<size_t, 3> position;
  std::optional<Coordinates> coordinates;  // set if the column names imply them
};

std::vector<Columns> position_columns(const Table& table) {
  constexpr std::array<std::pair<std::string_view, std::optional<Coordinates>>, 4> kNamings{
      {{"ijk", Coordinates::voxel},
       {"ras", Coordinates::ras},
       {"lps", Coordinates::lps},
       {"xyz", std::nullopt}}};
  std::vector<Columns> found;
  for (const auto& [letters, coordinates] : kNamings) {
    const auto column = [&](char letter) {
      const auto plain = table.column(std::string{letter});
      return plain || std::string_view("ijkxyz").find(letter) != std::string_view::npos
                 ? plain
                 : table.column(fmt::format("{} (mm)", letter));
    };
    const auto first = column(letters[0]);
    const auto second = column(letters[1]);
    const auto third = column(letters[2]);
    if (first && second && third) found.push_back({{*first, *second, *third}, coordinates});
  }
  return found;
}

std::vector<Click> read_csv(const fs::path& path) {
  const std::optional<Table> table = read_table(path, kLargestTable, [](const Table& candidate) {
    return candidate.column("label") && !position_columns(candidate).empty();
  });
  if (!table) {
    refuse(
        "{}: has no header. Start it with i,j,k,label for voxels, or with r,a,s,label or "
        "l,p,s,label for millimetres. A JSON file's name must end in .json",
        path.string());
  }
  const std::vector<Columns> namings = position_columns(*table);
  if (namings.size() > 1)
    refuse("{}: has two sets of coordinates. Keep the columns of one", path.string());
  const auto [position, named] = namings[0];
  const std::optional<size_t> stated = table->column("coordinates");
  if (!named && !stated) {
    refuse(
        "{}: does not say what x, y and z are. Name them i,j,k for voxels, or r,a,s or l,p,s for "
        "millimetres",
        path.string());
  }

  std::vector<Click> clicks;
  const size_t label = table->column("label").value_or(0);
  // 3D Slicer also lists the points that have not been placed.
  const std::optional<size_t> placed = table->column("defined");
  for (const Table::Row& row : table->rows) {
    if (placed && row.cells[*placed] == "0") continue;
    const std::string place = table->place(row);
    const Coordinates coordinates = stated ? coordinates_named(row.cells[*stated], place) : *named;
    if (named && named != coordinates)
      refuse("{}: states other coordinates than the header does. Correct one", place);
    clicks.push_back({names_foreground(row.cells[label], place),
                      coordinates,
                      {table->number(row, position[0]), table->number(row, position[1]),
                       table->number(row, position[2])},
                      place});
  }
  return clicks;
}

Vector3 position_in(const Json& point, const std::string& place) {
  std::vector<double> numbers;
  for (const Json& item : point) {
    if (item.is_number()) numbers.push_back(item);
    if (const auto quoted = item.is_string() ? parse_number(item.get<std::string>()) : std::nullopt)
      numbers.push_back(*quoted);
  }
  if (!point.is_array() || point.size() != 3 || numbers.size() != 3)
    refuse("{}: must be three numbers in a list of clicks, as in [[60, 72, 40]]", place);
  return {numbers[0], numbers[1], numbers[2]};
}

// 3D Slicer's .mrk.json, whose defaults are those of its markups schema.
std::vector<Click> read_markups(const Json& markups, const fs::path& path) {
  const auto text = [](const Json& object, const char* key, const char* absent) -> std::string {
    const Json* value = find_member(object, key);
    if (value && value->is_array() && !value->empty()) value = &value->front();  // a coded unit
    if (!value || value->is_null()) return absent;
    return value->is_string() ? value->get<std::string>() : to_json_text(*value);
  };
  std::vector<Click> clicks;
  int number = 0;
  for (const Json& markup : markups) {
    if (const std::string type = text(markup, "type", "Fiducial"); !same_name(type, "Fiducial"))
      refuse("{}: holds a {:.40}. Save the clicks as a point list", path.string(), type);
    if (const std::string unit = text(markup, "coordinateUnits", "mm"); unit != "mm")
      refuse("{}: its coordinates are in {:.40}. Save them in mm", path.string(), unit);
    const Coordinates coordinates =
        coordinates_named(text(markup, "coordinateSystem", "LPS"), path);
    const Json* points = find_member(markup, "controlPoints");
    for (const Json& point : points ? *points : Json()) {
      const std::string place = fmt::format("{}, point {}", path.string(), ++number);
      if (!same_name(text(point, "positionStatus", "defined"), "defined")) continue;
      const Json* position = find_member(point, "position");
      clicks.push_back({names_foreground(text(point, "label", ""), place), coordinates,
                        position_in(position ? *position : Json(), place), place});
    }
  }
  return clicks;
}

std::vector<Click> read_json(const fs::path& path) {
  const Json tree = read_document(path);
  if (const Json* markups = find_member(tree, "markups")) return read_markups(*markups, path);
  const Json* stated = find_member(tree, "coordinates");
  if (!stated || !stated->is_string()) {
    refuse(R"({}: does not state its coordinates. Write {{"coordinates": "voxel", "foreground": )"
           R"([[i, j, k]], "background": []}}, or "ras" or "lps" for millimetres)",
           path.string());
  }
  const Coordinates coordinates = coordinates_named(stated->get<std::string>(), path);
  std::vector<Click> clicks;
  bool has_side = false;
  for (const auto& [key, points] : tree.items()) {
    // Other keys are notes, unless they list points or nearly name a side: that is a misspelling.
    const bool lists_points =
        points.is_array() && std::ranges::any_of(points, [](const Json& item) {
          return item.is_array() && item.size() == 3;
        });
    if (!foreground_in(key) && !lists_points && !lowercase(key).ends_with("ground")) continue;
    const bool foreground = names_foreground(key, path);
    has_side = true;
    int number = 0;
    for (const Json& point : points) {
      const std::string place = fmt::format("{}, {:.40} click {}", path.string(), key, ++number);
      clicks.push_back({foreground, coordinates, position_in(point, place), place});
    }
  }
  if (tree.size() > 1 && !has_side)
    refuse(R"({}: has neither "foreground" nor "background". List the clicks under those)",
           path.string());
  return clicks;
}

}  // namespace

Vector3 Click::index_in(const Geometry& grid) const {
  const auto [x, y, z] = position;
  Vector3 index{z, y, x};
  if (coordinates != Coordinates::voxel)
    index = grid.to_index(coordinates == Coordinates::ras ? Vector3{-x, -y, z} : position);
  for (int a = 0; a < 3; ++a) {
    if (index[a] >= -0.5 && index[a] < grid.size[a] - 0.5) continue;
    refuse(
        "{}: is outside the volume. It is at voxel ({:.6g}, {:.6g}, {:.6g}), and the voxels run "
        "from (0, 0, 0) to ({}, {}, {}). Check the position, and which coordinates it is in",
        place, index[2], index[1], index[0], grid.size[2] - 1, grid.size[1] - 1, grid.size[0] - 1);
  }
  return index;
}

std::vector<Click> read_clicks(const fs::path& path) {
  if (lowercase(path.extension()) == ".fcsv") {
    refuse(
        "{}: is in 3D Slicer's older format. Label its points foreground or background, and save "
        "them there as .mrk.json",
        path.string());
  }
  return lowercase(path.extension()) == ".json" ? read_json(path) : read_csv(path);
}

}  // namespace ingot
