# The settings of this run, as Ingot resolved them.
recipe: unet-tiny
family: unet
seed: 0
fold: 0
steps: 300
steps_per_epoch: 100
batch_size: 2
validation_batches: 4
pretrained: ""
plan:
  file: ""
  configuration: 3d_fullres
  memory_gb: 0.1
  features: [3, 4]
  spacing: auto
  patch: auto
  batch_dice: auto
optimizer:
  method: adamw
  learning_rate: 0.02
  momentum: 0.99
  nesterov: true
  betas: [0.9, 0.999]
  epsilon: 1e-08
  weight_decay: 3e-05
  decay_vectors: true
  clip_norm: 12
schedule:
  curve: polynomial
  power: 0.9
  levels: 1000
  warmup: 0
  final_rate: 0
  milestones: []
  period: 0.1
  factor: 0.1
augmentation:
  foreground_share: 0.33
  rotation: 0.2
  scale: 0.2
  noise: 0.1
  blur: 0.2
  gain: 0.15
  contrast: 0.15
  low_resolution: 0.25
  inverted_gamma: 0.1
  gamma: 0.3
  mirror_axes: [z, y, x]
  mirror_pairs: []
data:
  ignore_header_mismatch: false
  resample_sheared: false
  patient: auto
  ignore_channel_mismatch: false
  reorient: true
  orientation: auto
  splits: ""
prediction:
  mirror: true
  window_step: 0.5
  batch_size: auto
  keep_largest: []
  save_probabilities: false
metric:
  tolerance_mm: auto
  lesion_iou: 0.1
run:
  precision: auto
  deterministic: false
  convolutions: fastest
  threads: auto
  instruction_set: auto
  workspace_mb: 512
  side_mb: 32
  memory_gb: auto
  data_gb: auto
  log_every: 100
  checkpoint_seconds: 30
  most_skipped_steps: 50
  transport: auto
  bucket_mb: 16
  send_bf16: false
  collectives_in_graphs: auto
  stall_seconds: 300
