# The settings of this run, as Ingot resolved them.
recipe: rnet
family: rnet
name: ""
seed: 1
fold: 0
epochs: 50
steps: 300
batch_per_device: 1
plan:
  spacing: 1.2
network:
  width: 4
  dropout: 0
  initialisation: he
optimizer:
  method: adam
  learning_rate: 0.004
  momentum: 0.99
  nesterov: false
  betas: [0.9, 0.999]
  epsilon: 1e-08
  weight_decay: 0.0005
  decay_vectors: true
  clip_norm: 0
schedule:
  curve: steps
  period: 0.1
  factor: 0.5
  power: 0.9
  levels: 0
  warmup: 0
  final_rate: 0
  milestones: []
augmentation:
  scale_range: [0.8, 1.25]
  rotation_degrees: 0.3927
  mirror: 0.5
data:
  channel: auto
  ignore_header_mismatch: false
  resample_sheared: false
run:
  precision: auto
  deterministic: false
  convolutions: fastest
  threads: auto
  workspace_mb: 512
  log_every: 50
  checkpoint_seconds: 300
  most_skipped_steps: 50
  transport: auto
  bucket_mb: 16
  send_bf16: false
  collectives_in_graphs: auto
  stall_seconds: 300
  score_training_steps: true
  save_validation_masks: false
pnet:
  model: p
  name: ""
clicks:
  smallest_error: 1
  pixels_per_click: 100
