#include "io/volume/probabilities.h"

#include <fmt/format.h>
#include <zip.h>

#include <cstring>
#include <fstream>

namespace ingot {
namespace {

// Version 1.0 of NumPy's format, whose data starts at a multiple of 64 bytes.
std::string array_header(int classes, const Index3& size) {
  constexpr int kSize = 128;
  std::string header = std::string("\x93NUMPY\x01") + '\0' + char(kSize - 10) + '\0';
  header += fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}", classes,
                        fmt::join(size, ", "));
  header.resize(kSize - 1, ' ');
  return header + '\n';
}

// Marks a pickle as Ingot's, since Python starts a pickled dictionary with other bytes.
constexpr std::string_view kPickleStart = "(Vsitk_stuff\n";

// Writes pickle's text protocol 0, where ( opens a tuple or a dictionary, and t or d closes it.
std::string pickled_geometry(const Geometry& grid) {
  const auto tuple = [](const auto& values) {
    return fmt::format("(F{}\nt", fmt::join(values, "\nF"));
  };
  std::array<double, 9> direction{};
  for (int i = 0; i < 9; ++i) direction[i] = grid.axes[2 - i % 3][i / 3];
  const auto [z, y, x] = grid.spacing;
  return fmt::format("{}(Vspacing\n{}Vorigin\n{}Vdirection\n{}dVspacing\n{}d.", kPickleStart,
                     tuple(Vector3{x, y, z}), tuple(grid.origin), tuple(direction),
                     tuple(grid.spacing));
}

using Stream = std::unique_ptr<FILE, int (*)(FILE*)>;

void zip_alone(Stream member, const fs::path& path) {
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open(path.c_str(), ZIP_CREATE, nullptr),
                                                   zip_discard);
  if (archive) {
    zip_source_t* source = zip_source_filep(archive.get(), member.release(), 0, -1);
    if (zip_file_add(archive.get(), "probabilities.npy", source, 0) != 0) {
      zip_source_free(source);
    } else if (zip_set_file_compression(archive.get(), 0, ZIP_CM_DEFLATE, 1) == 0 &&
               zip_close(archive.get()) == 0) {
      std::ignore = archive.release();
      return;
    }
  }
  throw std::runtime_error(
      fmt::format("cannot write {}: {}", path.filename().string(),
                  archive ? zip_strerror(archive.get()) : "it cannot be opened"));
}

}  // namespace

void write_probabilities(const fs::path& npz, const Geometry& geometry, int classes, bool replace,
                         const std::function<void(const ProbabilityPlanes&)>& fill) {
  const std::string header = array_header(classes, geometry.size);
  const size_t count = classes * volume(geometry.size);
  const auto write = [&](const fs::path& partial) {
    const fs::path array = fs::path(partial).replace_extension(".npy");
    const MappedFile file(array, header.size() + count * sizeof(float));
    Stream contents(std::fopen(array.c_str(), "rbe"), std::fclose);
    fs::remove(array);  // unlinked at once, so that a killed process leaves no huge file
    std::memcpy(file.bytes().data(), header.data(), header.size());
    fill({{reinterpret_cast<float*>(file.bytes().data() + header.size()), count}, file, geometry});
    zip_alone(std::move(contents), partial);
    write_file(fs::path(partial).replace_extension(".pkl"), {pickled_geometry(geometry)});
  };
  publish(npz, write, replace);
}

bool are_own_probabilities(const fs::path& npz) {
  std::string start(kPickleStart.size(), ' ');
  std::ifstream(fs::path(npz).replace_extension(".pkl")).read(start.data(), std::ssize(start));
  return start == kPickleStart;
}

}  // namespace ingot
