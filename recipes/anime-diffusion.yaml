# AnimeDiffusion's pre-training, as published. docs/anime-diffusion.md explains each key.
recipe: anime-diffusion
family: anime-diffusion
stage: pretraining
seed: 0
epochs: 200
steps: auto
first_epoch: 0
batch_size: 1
accumulate: 1
dropout: 0
validate_every: 10
pretrained: ""

network:
  size: auto
  width: 64
  multipliers: [1, 2, 4, 8]
  blocks: 2
  heads: 4
  groups: 32
  cbam: false

noise:
  steps: 1000
  first_beta: 1.0e-6
  last_beta: 1.0e-2

finetuning:
  start: inversion
  steps: 10
  eta: 1
  recompute: true

optimizer:
  method: adamw
  learning_rate: 1.0e-4
  momentum: 0.9
  nesterov: false
  betas: [0.9, 0.999]
  epsilon: 1.0e-8
  weight_decay: 0.01
  decay_vectors: true
  clip_norm: 0

schedule:
  curve: cosine
  milestones: []
  factor: 0.1
  period: 1
  power: 0.9
  levels: 0
  warmup: auto
  warmup_epochs: 1
  final_rate: 1.0e-8

data:
  lines: ""
  warp: true
  shuffle: true
  last_batch: dropped
  hold_out: 0.1

prediction:
  sampler: ddim
  steps: auto
  eta: 1
  seed: 0
  batch_size: 8
  size: auto
  warp: false
  draw_lines: false
  prefix: ""

run:
  log_every: 100
  snapshot_every: 0
