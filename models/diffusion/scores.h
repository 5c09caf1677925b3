// How close a coloured picture is to its original.
#pragma once

#include "io/image/picture.h"

namespace ingot::diffusion {

// In decibels, over all bytes. Equal pictures score 100.
double psnr(const Picture& a, const Picture& b);
// Wang et al.'s, with a Gaussian window of 11 pixels, averaged over the channels and over the
// windows that lie wholly inside. NaN if none does.
double ssim(const Picture& a, const Picture& b);
// By a Gaussian, with the border mirrored.
Picture blurred(const Picture& picture, double stddev);

}  // namespace ingot::diffusion
