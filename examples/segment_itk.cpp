// Segments an ITK image in place of a file:  segment_itk MODEL scan.nii.gz mask.nii.gz
#include <itkImageFileReader.h>
#include <itkImageFileWriter.h>

#include <ingot/ingot.hpp>
#include <iostream>

using Mask = itk::Image<uint16_t, 3>;

// No voxel is copied: the volume points into the image.
template <class Pixel>
ingot_volume as_volume(const itk::Image<Pixel, 3>& image) {
  const auto& region = image.GetBufferedRegion();
  itk::Point<double, 3> origin;
  image.TransformIndexToPhysicalPoint(region.GetIndex(), origin);
  ingot_volume volume =
      ingot::volume_of(image.GetBufferPointer(), region.GetNumberOfPixels(), {}, {});
  for (unsigned a = 0; a < 3; ++a) {
    volume.size[a] = int32_t(region.GetSize(a));
    volume.spacing[a] = image.GetSpacing()[a];
    volume.origin[a] = origin[a];
    for (unsigned b = 0; b < 3; ++b) volume.direction[3 * a + b] = image.GetDirection()(a, b);
  }
  return volume;
}

template <class Pixel>
Mask::Pointer segment(const ingot::Model& model, const itk::Image<Pixel, 3>& image) {
  const Mask::Pointer mask = Mask::New();
  mask->CopyInformation(&image);
  mask->SetRegions(image.GetBufferedRegion());
  mask->Allocate();

  ingot::Call call;
  call.message = [](std::string_view text) { std::cerr << text << '\n'; };
  model.segment_into(as_volume(image),
                     ingot::labels_in(mask->GetBufferPointer(), mask->GetPixelContainer()->Size()),
                     call);
  return mask;
}

int main(int count, char** words) {
  if (count != 4) {
    std::cerr << "usage: segment_itk MODEL SCAN MASK\n";
    return EXIT_FAILURE;
  }
  try {
    const ingot::Model model(words[1]);
    const auto image = itk::ReadImage<itk::Image<float, 3>>(words[2]);
    itk::WriteImage(segment(model, *image), words[3]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
