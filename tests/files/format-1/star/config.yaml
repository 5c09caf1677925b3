# The settings of this run, as Ingot resolved them.
recipe: star-tiny
family: star
seed: 0
epochs: 500
steps: 40
batch_size: 4
validate_every: 1
pretrained: ""
landmarks:
  count: auto
  edges: [0-1, [2-4, 2]]
  flip_pairs: [[0, 1], [3, 4]]
metric:
  norm: default
  between: auto
  threshold: auto
network:
  size: 16
  stacks: 1
  levels: 1
  channels: 8
  coordinates: true
  attention: true
loss:
  function: STARLoss_v2
  distance: smoothl1
  variance_weight: 1
  map_weight: 10
optimizer:
  method: adam
  learning_rate: 0.002
  momentum: 0.01
  nesterov: false
  betas: [0.9, 0.999]
  epsilon: 1e-08
  weight_decay: 0
  decay_vectors: true
  clip_norm: 0
  average_half_life: 10000
schedule:
  curve: milestones
  milestones: [0.7, 0.9]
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
  hold_out: 0.1
  scored: ""
  frame: upright
  pts_origin: 1
  skip_incomplete: false
  largest_face: ""
prediction:
  batch_size: 32
  refinements: auto
run:
  precision: auto
  deterministic: false
  convolutions: fastest
  threads: auto
  workspace_mb: 512
  log_every: 50
  checkpoint_seconds: 30
  most_skipped_steps: 50
  transport: auto
  bucket_mb: 16
  send_bf16: false
  collectives_in_graphs: auto
  stall_seconds: 300
