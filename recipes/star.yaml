# STAR, as published. docs/star.md explains each key.
recipe: star
family: star
seed: 0
epochs: 500
steps: auto
batch_size: 128
validate_every: 1
pretrained: ""
resume_pretrained: false

landmarks:
  count: auto
  edges: auto
  flip_pairs: auto

metric:
  norm: default
  between: auto
  threshold: auto

network:
  size: 256
  stacks: 4
  levels: 4
  channels: 256
  coordinates: true
  attention: true

loss:
  function: STARLoss_v2
  distance: smoothl1
  variance_weight: 1
  map_weight: 10

optimizer:
  method: adam
  learning_rate: 0.001
  momentum: 0.01
  nesterov: false
  betas: [0.9, 0.999]
  epsilon: 1.0e-8
  weight_decay: 0
  decay_vectors: true
  clip_norm: 0
  average_half_life: 10000

schedule:
  curve: milestones
  milestones: [0.4, 0.7, 0.9]
  factor: 0.1
  period: 1
  power: 0.9
  levels: 0
  warmup: 0
  final_rate: 0

augmentation:
  any: 1
  mirror: 0.5
  rotation_degrees: 18
  scale: 0.1
  shift: 0.05
  occlusion: 0.4
  blur: 0.3
  gamma: 0.2
  noise: 0.2
  grey: 0.2

data:
  definition: auto
  images: ""
  validation: auto
  test: auto
  hold_out: 0.1
  scored: ""
  frame: upright
  pts_origin: 1
  skip_incomplete: false
  largest_face: ""

prediction:
  batch_size: 32
  refinements: auto
  detect: true
  least_confidence: 0.55
