#include "models/star/face_detector.h"

// Only dlib's headers are used, so it must call no BLAS, nor check the build of its library.
#define DLIB_TEST_FOR_ODR_VIOLATIONS_H_
#include <dlib/assert.h>
#undef DLIB_USE_BLAS
#undef DLIB_USE_LAPACK
#include <dlib/image_processing/object_detector.h>
#include <dlib/image_processing/scan_fhog_pyramid.h>

namespace ingot::star {
namespace {

using Image = dlib::array2d<dlib::rgb_pixel>;

constexpr double kMostScannedPixels = 6e6;
constexpr double kWindow = 80;  // the side of the smallest face that it finds

// A small photograph is enlarged, so that small faces fill the window, and a huge one is shrunk.
double scale_for(const Picture& photo) {
  const double enlarged = std::max(2.0, 2 * kWindow / std::max(photo.width, photo.height));
  return std::min(enlarged, std::sqrt(kMostScannedPixels / photo.width / photo.height));
}

// Each pixel is the mean of a block, since interpolation alone would alias a large photograph.
Image block_means(const Picture& photo, int block) {
  Image image(ceil_div(photo.height, block), ceil_div(photo.width, block));
  for (int y = 0; y < image.nr(); ++y) {
    for (int x = 0; x < image.nc(); ++x) {
      std::array<int, 3> sums{};
      for (int i = 0; i < block * block; ++i) {
        const int64_t row = std::min(y * block + i / block, photo.height - 1);
        const int column = std::min(x * block + i % block, photo.width - 1);
        for (int c = 0; c < 3; ++c) sums[c] += photo.pixels[row * photo.width + column][c];
      }
      const auto mean = [&](int c) { return uint8_t(sums[c] / (block * block)); };
      image[y][x] = {mean(0), mean(1), mean(2)};
    }
  }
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

std::vector<Square> FaceDetector::detect(const Picture& photo) {
  const double scale = scale_for(photo);
  const auto scaled = [&](int side) { return std::max(std::lround(side * scale), 1L); };
  Image scanned(scaled(photo.height), scaled(photo.width));
  dlib::resize_image(block_means(photo, std::max(int(1 / scale), 1)), scanned);

  std::vector<Square> faces;
  for (const dlib::rectangle& box : scanner_->find(scanned)) {
    const dlib::dpoint centre = dlib::dcenter(box) / scale;
    faces.push_back({{float(centre.x()), float(centre.y())}, float(double(box.width()) / scale)});
  }
  return faces;
}

}  // namespace ingot::star
