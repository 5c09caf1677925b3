#include "io/volume/npy.h"

#include <algorithm>
#include <cstring>
#include <regex>

#include "engine/error.h"

namespace ingot {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLargestHeader = 1024;
constexpr size_t kLargestFile = size_t{1} << 31;

struct Header {
  std::string one;  // the bytes of an element that is 1
  bool column_major;
  size_t end;
  std::vector<int64_t> shape = {};
};

std::string bytes_of_one(char order, char kind, size_t width) {
  const uint64_t as_float = width == 2 ? 0x3C00 : (width == 4 ? 0x3F800000 : 0x3FF0000000000000);
  const uint64_t bits = kind == 'f' ? as_float : 1;
  std::string bytes(width, '\0');
  std::memcpy(bytes.data(), &bits, width);
  if (order == '>') std::ranges::reverse(bytes);
  return bytes;
}

Header parse_header(const std::string& start, const fs::path& path) {
  const size_t text = start.size() > 6 && start[6] == 1 ? 10 : 12;  // version 1 has a 2-byte length
  const size_t end = start.find('\n', text);
  if (!start.starts_with(kMagic) || end == std::string::npos)
    refuse("{}: is not a .npy file. Write it with numpy.save", path.string());

  const std::string fields = start.substr(text, end - text);
  std::smatch type;
  std::smatch order;
  std::smatch axes;
  if (!std::regex_search(fields, type, std::regex(R"('descr': *'([<>|])([biuf])([1248])')")) ||
      !std::regex_search(fields, order, std::regex("'fortran_order': *(True|False)")) ||
      !std::regex_search(fields, axes, std::regex(R"('shape': *\(([^)]*)\))"))) {
    refuse("{}: does not hold booleans or numbers. Save the clicks as a boolean array",
           path.string());
  }
  Header header{bytes_of_one(*type[1].first, *type[2].first, *type[3].first - '0'),
                order[1] == "True", end + 1};
  const std::regex number("[0-9]{1,18}");
  for (std::sregex_iterator n(axes[1].first, axes[1].second, number), last; n != last; ++n)
    header.shape.push_back(std::stoll(n->str()));
  return header;
}

}  // namespace

std::vector<uint8_t> read_npy_mask(const fs::path& path, const Index3& size) {
  const std::string bytes = read_file(path, kLargestFile);
  Header header = parse_header(bytes.substr(0, kLargestHeader), path);
  while (header.shape.size() > 3 && header.shape[0] == 1) header.shape.erase(header.shape.begin());
  if (!std::ranges::equal(header.shape, size)) {
    refuse(
        "{}: has the shape ({}), but must have ({}): the scan's, in RAS order at the model's "
        "spacing",
        path.string(), fmt::join(header.shape, ", "), fmt::join(size, ", "));
  }
  const size_t width = header.one.size();
  if (bytes.size() != header.end + volume(size) * width)
    refuse("{}: is not as long as its header says. Save it again", path.string());

  const std::string zero(width, '\0');
  std::vector<uint8_t> mask(volume(size));
  for (int64_t i = 0; i < volume(size); ++i) {
    const auto element = std::string_view(bytes).substr(header.end + i * width, width);
    if (element == zero) continue;
    if (element != header.one)
      refuse("{}: holds values other than 0 and 1. Save the clicks as a boolean array",
             path.string());
    const Index3 reversed = unflatten(i, {size[2], size[1], size[0]});
    mask[header.column_major ? flatten({reversed[2], reversed[1], reversed[0]}, size) : i] = 1;
  }
  return mask;
}

}  // namespace ingot
