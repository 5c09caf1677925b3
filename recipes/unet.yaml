# nnU-Net v2, as published. docs/configuration.md explains each key.
recipe: unet
family: unet
seed: 0
fold: 0
steps: 250000
steps_per_epoch: 250
batch_size: auto
validation_batches: 50
pretrained: ""
lowres: ""

plan:
  file: ""
  configuration: auto
  planner: default
  memory_gb: auto
  features: auto
  encoder_blocks: auto
  decoder_convs: auto
  spacing: auto
  patch: auto
  batch_dice: auto

loss:
  dice: 1
  cross_entropy: 1
  smooth: 1.0e-5
  top_k: 1
  label_smoothing: 0
  deep_supervision: true

optimizer:
  method: sgd
  learning_rate: 0.01
  momentum: 0.99
  nesterov: true
  betas: [0.9, 0.999]
  epsilon: 1.0e-8
  weight_decay: 3.0e-5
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
  morphology: 0.4
  component_removal: 0.2
  mirror_axes: [z, y, x]
  mirror_pairs: []

data:
  ignore_header_mismatch: false
  resample_sheared: true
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
  find_best: false
