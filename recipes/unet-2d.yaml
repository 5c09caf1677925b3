# nnU-Net's 2d configuration, for pictures and for the slices of volumes.
recipe: unet-2d
base: unet

plan:
  configuration: 2d
