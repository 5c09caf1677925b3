// The one list of families. Each entry is a namespace that defines predictor_spec() for the library
// and family() for the program.
#pragma once

#ifdef INGOT_UNET_ONLY
#define INGOT_FAMILIES(X) X(unet)
#else
#define INGOT_FAMILIES(X) X(unet) X(deepigeos) X(phtrans) X(star) X(monouni) X(diffusion)
#endif
