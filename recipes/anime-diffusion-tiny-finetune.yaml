# The second stage for anime-diffusion-tiny. docs/performance.md compares it with the published one.
base: anime-diffusion-finetune
recipe: anime-diffusion-tiny-finetune
steps: 1500
batch_size: 2

finetuning:
  start: noise
  steps: 5
  recompute: false

prediction:
  steps: 5

optimizer:
  learning_rate: 1.0e-3
  betas: [0.9, 0.99]
  clip_norm: 1
