// dlib's frontal face detector, whose weights are part of its source.
#pragma once

#include <memory>

#include "io/annotations/faces/annotations.h"
#include "io/image/picture.h"

namespace ingot::star {

class FaceDetector {
 public:
  FaceDetector();
  ~FaceDetector();

  // The square about each face, from the likeliest down.
  std::vector<Square> detect(const Picture& photo);

 private:
  struct Scanner;
  std::unique_ptr<Scanner> scanner_;
};

}  // namespace ingot::star
