# nnU-Net's whole workflow. It trains the folds of each configuration that suits the data, and picks
# the best one or pair, with its post-processing. The folder `out`/best is then the model.
#   ingot run unet-best.yaml --set data=Task04_Hippocampus
data: ""
out: runs/nnunet
recipe: unet
trainer: ""
steps: auto
folds: [0, 1, 2, 3, 4]
configurations: [2d, 3d_fullres, 3d_lowres, 3d_cascade_fullres]
set: {}
