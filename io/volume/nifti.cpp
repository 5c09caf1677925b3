// NIfTI-1, NIfTI-2 and Analyze. nifti_clib interprets the header, but the voxels are read here: its
// loader picks files by their names, and turns NaN into 0.
#include <nifti2_io.h>

#include <algorithm>
#include <cmath>

#include "io/text.h"
#include "io/volume/gzip_file.h"
#include "io/volume/volume_formats.h"

namespace ingot::formats {
namespace {

using Image = std::unique_ptr<nifti_image, void (*)(nifti_image*)>;

// In the order of Scalar.
constexpr std::array kDatatypes{DT_UINT8, DT_INT8,   DT_UINT16, DT_INT16,   DT_UINT32,
                                DT_INT32, DT_UINT64, DT_INT64,  DT_FLOAT32, DT_FLOAT64};

// Returns the header size that the first four bytes state, or 0 if no NIfTI version has it.
size_t header_size(std::string_view start, bool swapped) {
  uint32_t size = 0;
  if (start.size() >= sizeof size) std::memcpy(&size, start.data(), sizeof size);
  if (swapped) size = __builtin_bswap32(size);
  return size == sizeof(nifti_1_header) || size == sizeof(nifti_2_header) ? size : 0;
}

template <class Header>
Header header_from(const std::string& bytes) {
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

Image interpret(const std::string& native) {
  [[maybe_unused]] static const bool quiet = (nifti_set_debug_level(0), true);
  Image image(native.size() == sizeof(nifti_1_header)
                  ? nifti_convert_n1hdr2nim(header_from<nifti_1_header>(native), nullptr)
                  : nifti_convert_n2hdr2nim(header_from<nifti_2_header>(native), nullptr),
              nifti_image_free);
  if (!image) refuse("has a damaged NIfTI header. Export it again");
  return image;
}

// NIfTI's world is RAS and ours is LPS, so x and y change sign.
Geometry with_transform(Geometry geometry, const nifti_dmat44& matrix, double millimetres) {
  for (int a = 0; a < 3; ++a) {
    const int column = 2 - a;
    const double length = std::hypot(matrix.m[0][column], matrix.m[1][column], matrix.m[2][column]);
    for (int world = 0; world < 3; ++world) {
      const double sign = world < 2 ? -1 : 1;
      geometry.axes[a][world] = sign * matrix.m[world][column] / length;
      geometry.origin[world] = sign * matrix.m[world][3] * millimetres;
    }
    // Keep pixdim's spacing if the matrix differs from it only by rounding.
    if (std::abs(length * millimetres / geometry.spacing[a] - 1) > 1e-4)
      geometry.spacing[a] = length * millimetres;
  }
  return geometry;
}

// Chooses between the qform and the sform as ITK does, except that a sheared sform is kept for the
// caller to judge. ITK would refuse it, or take a qform, which cannot express shear.
void set_geometry(VolumeHeader& header, const nifti_image& image) {
  const double millimetres = image.xyz_units == NIFTI_UNITS_METER
                                 ? 1e3
                                 : (image.xyz_units == NIFTI_UNITS_MICRON ? 1e-3 : 1);
  Geometry plain = header.geometry;
  for (int a = 0; a < 3; ++a) {
    const double size = std::abs(std::array{image.dz, image.dy, image.dx}[a]);
    plain.spacing[a] = size > 0 ? size * millimetres : 1;
  }
  header.geometry =
      image.qform_code > 0 ? with_transform(plain, image.qto_xyz, millimetres) : plain;
  if (image.qform_code > 0) header.qform = header.geometry;
  if (image.sform_code <= 0) return;
  Geometry sform = with_transform(plain, image.sto_xyz, millimetres);
  const bool sheared = sform.skew_degrees() > kRoundingDegrees;
  if (!sheared && sform.spacing != plain.spacing) {  // ITK takes only its directions and origin
    const auto is_unit = [&](double size) { return std::abs(size / millimetres - 1) < 1e-4; };
    if (image.qform_code <= 0 && !std::ranges::all_of(sform.spacing, is_unit))
      header.disputed_spacing = sform.spacing;
    sform.spacing = plain.spacing;
  }
  if (image.qform_code <= 0 || image.sform_code == NIFTI_XFORM_SCANNER_ANAT ||
      displacement(sform, header.geometry) < 1e-2)
    header.geometry = sform;
  header.sform = sform;
}

// Returns NAME.img for NAME.hdr, and NAME.img.gz for NAME.hdr.gz.
fs::path paired_data(const fs::path& header) {
  if (lowercase(header.extension()) == ".gz")
    return paired_data(fs::path(header).replace_extension()) += header.extension();
  return fs::path(header).replace_extension(header.extension() == ".HDR" ? ".IMG" : ".img");
}

// People also compress only the voxels.
fs::path existing_data(const fs::path& header) {
  fs::path data = paired_data(header);
  if (fs::exists(data)) return data;
  fs::path compressed = find_child(fs::absolute(data).parent_path(), data.filename() += ".gz");
  if (fs::exists(compressed)) return compressed;
  refuse("its voxels belong in {}, which is missing. Copy both files", data.filename().string());
}

void read_voxels(const fs::path& path, const nifti_image& image, bool swapped, int64_t offset,
                 Volume& result) {
  const auto* const type = std::ranges::find(kDatatypes, image.datatype);
  if (type == kDatatypes.end()) {
    refuse("its voxels are of the type {}. Export it with one plain number in each",
           nifti_datatype_string(image.datatype));
  }
  const auto scalar = Scalar(type - kDatatypes.begin());
  const size_t count = volume(result.geometry().size) * result.channels;
  const bool scaled = image.scl_slope != 0;
  if (scalar < Scalar::f32) result.header.value_step = std::abs(image.scl_slope);

  GzipReader in(path);
  in.seek(offset);
  // Read in pieces, so that memory use follows what the file holds and not what its header claims.
  constexpr size_t kPiece = size_t{1} << 18;
  std::vector<std::byte> raw(kPiece * size_of(scalar));
  result.voxels.reserve(std::min<size_t>(count, fs::file_size(path) * kBestDeflateRatio));
  while (result.voxels.size() < count) {
    const size_t wanted = std::min(kPiece, count - result.voxels.size());
    const size_t got = in.read(raw.data(), wanted * size_of(scalar)) / size_of(scalar);
    if (got < wanted) {
      refuse("is cut short, with {} of its {} voxels. Copy or export it again",
             result.voxels.size() + got, count);
    }
    if (swapped && size_of(scalar) > 1)
      nifti_swap_Nbytes(int64_t(got), int(size_of(scalar)), raw.data());
    result.voxels.resize(result.voxels.size() + got);
    to_floats(raw.data(), scalar, 1, std::span(result.voxels).last(got),
              scaled ? image.scl_slope : 1, scaled ? image.scl_inter : 0);
  }
  in.verify_rest();
}

template <class Header>
void set_transforms(Header& header, const Geometry& geometry) {
  nifti_dmat44 matrix{};
  for (int world = 0; world < 3; ++world) {
    const double sign = world < 2 ? -1 : 1;
    for (int a = 0; a < 3; ++a)
      matrix.m[world][2 - a] = sign * geometry.axes[a][world] * geometry.spacing[a];
    matrix.m[world][3] = sign * geometry.origin[world];
  }
  std::array<double, 10> q{};
  nifti_dmat44_to_quatern(matrix, q.data(), &q[1], &q[2], &q[3], &q[4], &q[5], &q[6], &q[7], &q[8],
                          &q[9]);
  using Real = decltype(header.quatern_b);
  header.quatern_b = Real(q[0]), header.quatern_c = Real(q[1]), header.quatern_d = Real(q[2]);
  header.qoffset_x = Real(q[3]), header.qoffset_y = Real(q[4]), header.qoffset_z = Real(q[5]);
  header.pixdim[0] = Real(q[9]);
  for (int i = 0; i < 3; ++i) header.pixdim[i + 1] = Real(geometry.spacing[2 - i]);
  for (int i = 0; i < 4; ++i) {
    header.srow_x[i] = Real(matrix.m[0][i]), header.srow_y[i] = Real(matrix.m[1][i]);
    header.srow_z[i] = Real(matrix.m[2][i]);
  }
  header.sform_code = NIFTI_XFORM_SCANNER_ANAT;
  // A qform cannot express shear.
  header.qform_code = geometry.skew_degrees() < kRoundingDegrees ? NIFTI_XFORM_SCANNER_ANAT : 0;
  header.xyzt_units = NIFTI_UNITS_MM;
}

// Builds a header with the source's geometry, but none of its voxel or patient metadata.
template <class Header>
std::string header_for(const VolumeHeader& source, Scalar scalar, bool single_file) {
  Header header{};
  if (source.nifti.empty()) {
    set_transforms(header, source.geometry);
  } else {
    const auto old = header_from<Header>(source.nifti);
    const bool analyze = old.magic[0] != 'n';
    std::memcpy(header.pixdim, old.pixdim, sizeof header.pixdim);
    if (!analyze) {  // the fields from qform_code to srow_z are together in both versions
      const size_t first = offsetof(Header, qform_code);
      std::memcpy(reinterpret_cast<char*>(&header) + first, source.nifti.data() + first,
                  offsetof(Header, srow_z) + sizeof header.srow_z - first);
      header.xyzt_units = XYZT_TO_SPACE(old.xyzt_units);
    }
  }
  using Size = std::remove_extent_t<decltype(header.dim)>;
  header.sizeof_hdr = sizeof header;
  for (int i = 1; i < 8; ++i) header.dim[i] = Size(i <= 3 ? source.geometry.size[3 - i] : 1);
  header.dim[0] = Size(source.rank);
  header.datatype = int16_t(kDatatypes[size_t(scalar)]);
  header.bitpix = int16_t(8 * size_of(scalar));
  header.scl_slope = 1;
  header.vox_offset = single_file ? sizeof header + 4 : 0;
  const char version = sizeof header == sizeof(nifti_1_header) ? '1' : '2';
  const char magic[] = {'n', single_file ? '+' : 'i', version, 0, '\r', '\n', '\032', '\n'};
  std::memcpy(header.magic, magic, sizeof header.magic);
  return std::string(reinterpret_cast<const char*>(&header), sizeof header) + std::string(4, '\0');
}

}  // namespace

bool is_nifti(std::string_view start) {
  return header_size(start, false) + header_size(start, true) > 0;
}

Volume read_nifti(const fs::path& path, Extent extent) {
  Volume result;
  std::string& native = result.header.nifti = GzipReader(path).read_text(sizeof(nifti_2_header));
  const bool swapped = header_size(native, true) > 0;
  const size_t size = header_size(native, swapped);
  if (native.size() < size) refuse("is cut short inside its header. Copy or export it again");
  native.resize(size);
  const bool second = size == sizeof(nifti_2_header);
  const char* magic =
      &native[second ? offsetof(nifti_2_header, magic) : offsetof(nifti_1_header, magic)];
  const bool single_file = magic[0] == 'n' && magic[1] == '+';
  if (swapped) swap_nifti_header(native.data(), second ? 2 : int(magic[0] == 'n'));

  // nifti_clib replaces a size of 0 by 1 and trusts the number of axes, so check the raw header.
  const auto checked_size = [&](const auto& header) {
    if (header.dim[0] < 1 || header.dim[0] > 7 ||
        !(header.vox_offset >= 0 && double(header.vox_offset) < 1e15)) {
      refuse("has a damaged NIfTI header. Export it again");
    }
    std::vector<int64_t> dimensions;
    for (int axis = 1; axis <= header.dim[0]; ++axis) {
      dimensions.push_back(axis > 3 && header.dim[axis] == 0 ? 1 : header.dim[axis]);
    }
    set_dimensions(result, dimensions, 1);
    return std::max<int64_t>(int64_t(header.vox_offset), single_file ? int64_t(size) + 4 : 0);
  };
  const int64_t offset = second ? checked_size(header_from<nifti_2_header>(native))
                                : checked_size(header_from<nifti_1_header>(native));
  const Image image = interpret(native);
  set_geometry(result.header, *image);
  if (!single_file) result.header.companions = {existing_data(path)};
  if (extent == Extent::header) return result;

  read_voxels(single_file ? path : result.header.companions[0], *image, swapped, offset, result);
  return result;
}

std::string nifti_header(const VolumeHeader& header, Scalar scalar, bool single_file) {
  const bool second = header.nifti.size() == sizeof(nifti_2_header) ||
                      std::ranges::max(header.geometry.size) > INT16_MAX;
  return second ? header_for<nifti_2_header>(header, scalar, single_file)
                : header_for<nifti_1_header>(header, scalar, single_file);
}

void write_nifti(const fs::path& path, const VolumeHeader& header, Scalar scalar,
                 const void* voxels) {
  const std::string extension = lowercase(path.extension());
  const bool single_file = !is_detached_header(path);
  const std::string start = nifti_header(header, scalar, single_file);
  const std::array<std::string_view, 2> pieces{
      start, {static_cast<const char*>(voxels), volume(header.geometry.size) * size_of(scalar)}};
  write_gzip(path, extension == ".gz", std::span(pieces).first(single_file ? 2 : 1));
  if (!single_file) write_gzip(paired_data(path), extension == ".gz", std::span(pieces).last(1));
}

}  // namespace ingot::formats
