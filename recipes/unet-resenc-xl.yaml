# nnU-Net's residual encoder XL, which it plans for a memory target of 40 GB.
recipe: unet-resenc-xl
base: unet

plan:
  planner: resenc-xl
