// NRRD, MetaImage and DICOM pixels. Only this file includes ITK, whose headers clang rejects.
#include <fcntl.h>
#include <itkGDCMImageIO.h>
#include <itkMetaDataObject.h>
#include <itkMetaImageIO.h>
#include <itkNrrdImageIO.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <mutex>

#include "engine/error.h"
#include "io/text.h"
#include "io/volume/gzip_file.h"
#include "io/volume/segments.h"
#include "io/volume/text_header.h"

namespace ingot::formats {
namespace {

using Component = itk::IOComponentEnum;

// ITK's bundled format libraries keep global state.
std::mutex itk_mutex;

// In the order of Scalar.
constexpr std::array kComponents{
    Component::UCHAR, Component::CHAR,  Component::USHORT, Component::SHORT, Component::UINT,
    Component::INT,   Component::ULONG, Component::LONG,   Component::FLOAT, Component::DOUBLE};

// The IO objects are used directly, which avoids ITK's factories and its image templates.
itk::ImageIOBase::Pointer make_io(ItkFormat format, const fs::path& path) {
  itk::Object::GlobalWarningDisplayOff();
  itk::ImageIOBase::Pointer io;
  if (format == ItkFormat::nrrd) {
    io = itk::NrrdImageIO::New();
  } else if (format == ItkFormat::meta_image) {
    io = itk::MetaImageIO::New();
  } else {
    io = itk::GDCMImageIO::New();
  }
  io->SetFileName(path.string());
  return io;
}

void select_everything(itk::ImageIOBase& io) {
  itk::ImageIORegion region(io.GetNumberOfDimensions());
  for (unsigned axis = 0; axis < io.GetNumberOfDimensions(); ++axis)
    region.SetSize(axis, io.GetDimensions(axis));
  io.SetIORegion(region);
}

Scalar scalar_of(Component component) {
  if (component == Component::ULONGLONG) return Scalar::u64;
  if (component == Component::LONGLONG) return Scalar::i64;
  const auto* const found = std::ranges::find(kComponents, component);
  if (found == kComponents.end()) refuse("its voxels are of an unknown type. Export it again");
  return Scalar(found - kComponents.begin());
}

void read_geometry(const itk::ImageIOBase& io, VolumeHeader& header) {
  for (int axis = 0; axis < header.rank; ++axis) {
    Vector3 direction{};
    std::copy_n(io.GetDirection(axis).begin(), header.rank, direction.begin());
    const double length = std::hypot(direction[0], direction[1], direction[2]);
    for (double& part : direction) part /= std::copysign(length, io.GetSpacing(axis));
    header.geometry.axes[2 - axis] = direction;
    header.geometry.spacing[2 - axis] = std::abs(io.GetSpacing(axis));
    header.geometry.origin[axis] = io.GetOrigin(axis);
  }
}

// Converting from left-anterior-superior space should negate only y. Older versions of ITK negate x
// instead (ITK issue 5207). This detects that from the axes, and corrects it.
void undo_half_turn(Geometry& geometry, std::span<const double> leftward_steps) {
  double agreement = 0;
  for (size_t axis = 0; axis < std::min<size_t>(leftward_steps.size(), 3); ++axis)
    agreement += leftward_steps[axis] * geometry.axes[2 - axis][0];
  if (agreement >= 0) return;
  for (const int world : {0, 1}) {
    geometry.origin[world] *= -1;
    for (Vector3& axis : geometry.axes) axis[world] *= -1;
  }
}

// MetaIO reports success for voxels that are cut short or fail to inflate, and leaves them unset.
void check_meta_image_voxels(itk::MetaImageIO& io, const fs::path& path) {
  MetaImage& header = *io.GetMetaImagePointer();
  const std::string name = header.ElementDataFileName();
  if (!header.BinaryData() || name.starts_with("LIST") || name.find('%') != std::string::npos) {
    refuse("keeps its voxels as text, or in a file for each slice. Export it as one binary .mha");
  }
  const bool attached = lowercase(name) == "local";
  const fs::path data = attached ? path : path.parent_path() / name;
  std::ifstream in(data, std::ios::binary);
  if (!in) refuse("its voxels belong in {}, which is missing. Copy both files", name);
  for (std::string line;
       attached && std::getline(in, line) && line.find("ElementDataFile") == std::string::npos;) {
  }
  if (header.HeaderSize() > 0) in.seekg(header.HeaderSize());
  const size_t stored = fs::file_size(data) - std::min(fs::file_size(data), uintmax_t(in.tellg()));
  const size_t present = header.CompressedData() ? inflated_size(in).value_or(0) : stored;
  const size_t wanted = io.GetImageSizeInBytes();
  if (present < wanted) refuse("its voxels are cut short or damaged. Copy or export it again");
  if (present > wanted + 2 && header.HeaderSize() != -1) {  // a line end may follow
    refuse(
        "holds {} bytes of voxels, and its header accounts for {}. Correct DimSize or ElementType",
        present, wanted);
  }
}

// The last line of ITK's message holds the cause.
std::string cause_of(const itk::ExceptionObject& error) {
  std::string text = error.GetDescription();
  text.erase(text.find_last_not_of("\n ") + 1);
  return text.substr(text.rfind('\n') + 1);
}

const char* cure_for(const std::string& cause) {
  const auto mentions = [text = lowercase(cause)](const char* word) {
    return text.find(word) != std::string::npos;
  };
  if (mentions("encoding")) return "Export it again, uncompressed or with gzip";
  if (mentions("axes") || mentions("axis"))
    return "Export it with three axes in space, and at most one more of the kind list";
  return "Copy or export it again";
}

// ITK rescales all frames as the first one asks.
void undo_rescaling(std::span<float> values, const itk::GDCMImageIO& io) {
  for (float& value : values)
    value = float(std::nearbyint((value - io.GetRescaleIntercept()) / io.GetRescaleSlope()));
}

Volume read_unlocked(const fs::path& path, ItkFormat format, Extent extent) {
  const bool has_text = format == ItkFormat::nrrd || format == ItkFormat::meta_image;
  const auto [max_bytes, leftward_steps, segments, data_files] =
      has_text ? check_text_header(path, format, extent) : TextHeader();
  try {
    const auto io = make_io(format, path);
    io->ReadImageInformation();
    std::vector<int64_t> dimensions;
    for (unsigned axis = 0; axis < io->GetNumberOfDimensions(); ++axis)
      dimensions.push_back(io->GetDimensions(axis));
    const int components = int(io->GetNumberOfComponents());
    Volume result;
    set_dimensions(result, dimensions, components);
    read_geometry(*io, result.header);
    undo_half_turn(result.header.geometry, leftward_steps);
    result.header.segments = segments;
    result.header.companions = data_files;
    const Scalar scalar = scalar_of(io->GetComponentType());
    if (extent == Extent::header) return result;

    if (auto* meta = dynamic_cast<itk::MetaImageIO*>(io.GetPointer()))
      check_meta_image_voxels(*meta, path);
    if (max_bytes && uintmax_t(io->GetImageSizeInBytes()) > *max_bytes)
      refuse("its voxels are cut short. Copy or export it again");
    select_everything(*io);
    const auto raw = std::make_unique_for_overwrite<std::byte[]>(io->GetImageSizeInBytes());
    io->Read(raw.get());
    const int64_t count = volume(result.geometry().size);
    result.voxels.resize(count * result.channels);
    for (int channel = 0; channel < result.channels; ++channel) {
      const int64_t first = components > 1 ? channel : channel * count;
      to_floats(raw.get() + first * size_of(scalar), scalar, components,
                std::span(result.voxels).subspan(channel * count, count));
    }
    if (format == ItkFormat::enhanced_dicom)
      undo_rescaling(result.voxels, dynamic_cast<const itk::GDCMImageIO&>(*io));
    return result;
  } catch (const itk::ExceptionObject& error) {
    refuse("cannot be read: {}. {}", cause_of(error), cure_for(cause_of(error)));
  }
}

[[noreturn]] void send_slices(std::span<const DicomFile> files, const Index3& size,
                              int descriptor) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  FILE* out = fdopen(descriptor, "w");
  try {
    for (const DicomFile& file : files) {
      const Volume slice = read_unlocked(
          file.path, file.is_enhanced ? ItkFormat::enhanced_dicom : ItkFormat::classic_dicom,
          Extent::everything);
      if (slice.geometry().size != Index3{file.frames, size[1], size[2]} || slice.channels != 1 ||
          fwrite(slice.voxels.data(), sizeof(float), slice.voxels.size(), out) == 0 ||
          fflush(out) != 0)
        break;
    }
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

Volume read_with_itk(const fs::path& path, ItkFormat format, Extent extent) {
  const std::scoped_lock lock(itk_mutex);
  return read_unlocked(path, format, extent);
}

// Decodes in a child process, so that GDCM's abort on a damaged file fails only this case.
void decode_dicom(std::span<const DicomFile> files, const Index3& size,
                  const std::function<void(size_t, int, std::span<const float>)>& take) {
  std::vector<float> pixels(volume(size));
  std::array<int, 2> ends{};
  std::unique_lock lock(itk_mutex);
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start to read DICOM");
  close(ends[child == 0 ? 0 : 1]);
  if (child == 0) send_slices(files, size, ends[1]);
  lock.unlock();

  FILE* in = fdopen(ends[0], "r");
  const auto failed = std::ranges::find_if_not(files, [&](const DicomFile& file) {
    for (int frame = 0; frame < file.frames; ++frame) {
      if (fread(pixels.data(), pixels.size() * sizeof(float), 1, in) != 1) return false;
      take(&file - files.data(), frame, pixels);
    }
    return true;
  });
  fclose(in);
  waitpid(child, nullptr, 0);
  if (failed != files.end())
    refuse("{}: its pixels cannot be decoded. Export it again, uncompressed",
           failed->path.filename().string());
}

void write_with_itk(const fs::path& path, ItkFormat format, const VolumeHeader& header,
                    Scalar scalar, const void* voxels) {
  const std::scoped_lock lock(itk_mutex);
  // ITK picks the format by the extension, which it recognises only in lower case.
  const fs::path known = fs::path(path).replace_extension(lowercase(path.extension()));
  try {
    const auto io = make_io(format, known);
    const Geometry& geometry = header.geometry;
    io->SetNumberOfDimensions(header.rank);
    for (int axis = 0; axis < header.rank; ++axis) {
      const Vector3& direction = geometry.axes[2 - axis];
      io->SetDimensions(axis, geometry.size[2 - axis]);
      io->SetSpacing(axis, geometry.spacing[2 - axis]);
      io->SetOrigin(axis, geometry.origin[axis]);
      io->SetDirection(axis,
                       std::vector<double>(direction.begin(), direction.begin() + header.rank));
    }
    io->SetComponentType(kComponents[size_t(scalar)]);
    io->SetUseCompression(true);
    for (const auto& [key, value] : segment_fields(header.segments, geometry.size))
      itk::EncapsulateMetaData(io->GetMetaDataDictionary(), key, value);
    select_everything(*io);
    io->Write(voxels);
  } catch (const itk::ExceptionObject& error) {
    throw std::runtime_error(
        fmt::format("cannot write {}: {}", path.filename().string(), cause_of(error)));
  }
  fs::rename(known, path);
}

}  // namespace ingot::formats
