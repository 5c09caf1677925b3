# nnU-Net's residual encoder M, which it plans for a memory target of 8 GB.
recipe: unet-resenc-m
base: unet

plan:
  planner: resenc-m
