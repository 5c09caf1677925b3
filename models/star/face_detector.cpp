#include "models/star/predictor.h"

// Ingot uses only dlib's headers, so dlib must not call BLAS or check how its library was built.
#define DLIB_TEST_FOR_ODR_VIOLATIONS_H_
#include <dlib/assert.h>
#undef DLIB_USE_BLAS
#undef DLIB_USE_LAPACK
#include <dlib/image_processing/object_detector.h>
#include <dlib/image_processing/scan_fhog_pyramid.h>

namespace ingot::star {
namespace {

using Image = dlib::array2d<dlib::rgb_pixel>;

constexpr double kMaxScannedPixels = 6e6;
constexpr double kWindow = 80;  // the side of the smallest face that it finds

// A small photograph is enlarged, so that small faces fill the window, and a huge one is shrunk.
double scale_for(const PictureView& photo) {
  const double enlarged = std::max(2.0, 2 * kWindow / std::max(photo.width, photo.height));
  return std::min(enlarged, std::sqrt(kMaxScannedPixels / photo.width / photo.height));
}

Image image_of(const Picture& photo) {
  Image image(photo.height, photo.width);
  std::ranges::transform(photo.pixels, image.begin(),
                         [](const Colour& c) { return dlib::rgb_pixel(c[0], c[1], c[2]); });
  return image;
}

}  // namespace

struct FaceDetector::Scanner {
  Scanner() {
    static constexpr char kWeights[] =
#include "face_detector_weights.inc"
        ;
    std::istringstream in(std::string(kWeights, sizeof kWeights - 1));
    deserialize(find, in);
  }

  dlib::object_detector<dlib::scan_fhog_pyramid<dlib::pyramid_down<6>>> find;
};

FaceDetector::FaceDetector() : scanner_(std::make_unique<Scanner>()) {}
FaceDetector::~FaceDetector() = default;

std::vector<Square> FaceDetector::detect(const PictureView& photo) {
  const double scale = scale_for(photo);
  const auto scaled = [&](int side) { return std::max(std::lround(side * scale), 1L); };
  Image scanned(scaled(photo.height), scaled(photo.width));
  dlib::resize_image(image_of(block_means(photo, std::max(int(1 / scale), 1))), scanned);

  std::vector<Square> faces;
  for (const dlib::rectangle& box : scanner_->find(scanned)) {
    const dlib::dpoint centre = dlib::dcenter(box) / scale;
    faces.push_back({{float(centre.x()), float(centre.y())}, float(double(box.width()) / scale)});
  }
  return faces;
}

}  // namespace ingot::star
