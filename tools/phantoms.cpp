#include "tools/phantoms.h"

#include <fmt/format.h>

#include "kernels/core/random.h"

namespace ingot {
namespace {

// Its coordinates run from -1 to 1 across the volume.
struct Ellipsoid {
  Vector3 centre, radii;

  Ellipsoid(kernels::Random& random, const Vector3& near, float wander, float radius)
      : centre(near), radii() {
    for (int a = 0; a < 3; ++a) {
      centre[a] += random.uniform(-wander, wander);
      radii[a] = radius * random.uniform(0.8F, 1.2F);
    }
  }
  bool contains(const Vector3& point) const {
    const auto along = [&](int a) { return (point[a] - centre[a]) / radii[a]; };
    return std::hypot(along(0), along(1), along(2)) < 1;
  }
};

}  // namespace

Phantom make_phantom(int index, int size) {
  kernels::Random random(0, 0, index, kernels::Use::synthetic_data);
  Geometry geometry{.spacing = {1.5, 1.2, 1.2}, .origin = {-20, 35, double(index)}};
  for (int& length : geometry.size) length = size + random.below(size / 4 + 1);
  const Ellipsoid body(random, {}, 0, 1.2F);
  const Ellipsoid organ(random, {}, 0.2F, 0.58F);
  const Ellipsoid lesion(random, organ.centre, 0.15F, 0.3F);
  const float gain = random.uniform(300, 900);
  const float tilt = random.uniform(-0.15F, 0.15F);

  Phantom phantom{{geometry}, {}, {}};
  for (int64_t i = 0; i < volume(geometry.size); ++i) {
    const Index3 at = unflatten(i, geometry.size);
    Vector3 point;
    for (int a = 0; a < 3; ++a) point[a] = (2 * at[a] + 1.0) / geometry.size[a] - 1;
    const int label = lesion.contains(point) ? 2 : int(organ.contains(point));
    const float tissue = std::array{0.5F, 0.9F, 1.4F}[label] * (1 + tilt * float(point[2]));
    phantom.labels.push_back(uint16_t(label));
    phantom.image.push_back(gain *
                            ((body.contains(point) ? tissue : 0.1F) + 0.12F * random.normal_at(i)));
  }
  return phantom;
}

void write_phantom_dataset(const fs::path& folder, int cases, int size) {
  for (const char* part : {"imagesTr", "labelsTr", "imagesTs"}) make_folder(folder / part);
  for (int index = 0; index < cases + 2; ++index) {
    const Phantom phantom = make_phantom(index, size);
    const std::string name = fmt::format("phantom_{:02}", index);
    write_image(folder / (index < cases ? "imagesTr" : "imagesTs") / (name + "_0000.nii.gz"),
                phantom.header, phantom.image);
    if (index < cases)
      write_mask(folder / "labelsTr" / (name + ".nii.gz"), phantom.header, phantom.labels);
  }
  write_file(folder / "dataset.json", {fmt::format(R"({{
  "channel_names": {{"0": "MRI"}},
  "labels": {{"background": 0, "organ": 1, "lesion": 2}},
  "numTraining": {},
  "file_ending": ".nii.gz"
}}
)",
                                                   cases)});
}

}  // namespace ingot
