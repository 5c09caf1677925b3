# A small AnimeDiffusion, for two CPU cores.
base: anime-diffusion
recipe: anime-diffusion-tiny
epochs: 200
batch_size: 4

network:
  size: 64
  width: 16
  multipliers: [1, 2, 2, 4]
  blocks: 1
  heads: 2
  groups: 4

optimizer:
  learning_rate: 2.0e-3
  betas: [0.9, 0.99]

schedule:
  warmup_epochs: 4
