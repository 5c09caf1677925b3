# nnU-Net's residual encoder L, which it plans for a memory target of 24 GB.
recipe: unet-resenc-l
base: unet

plan:
  planner: resenc-l
