// A build tool that writes the weights of dlib's face detector as a C++ string. Unpacking them
// needs dlib's compiled library, which would bring BLAS and 100 MB of other models into
// libingot.so.
#include <dlib/image_processing/frontal_face_detector.h>

#include <fstream>

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): it then fails the build
  if (count != 2) return 2;
  std::ofstream out(words[1]);
  out << '"' << std::oct;
  for (const unsigned char byte : dlib::get_serialized_frontal_faces()) out << '\\' << int{byte};
  return (out << '"' << std::flush) ? 0 : 1;
}
