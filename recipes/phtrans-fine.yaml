# The fine stage of two-stage PHTrans, as published. docs/phtrans.md explains each key.
recipe: phtrans-fine
family: phtrans-fine
seed: 1234
fold: all
epochs: 300
steps: auto
samples_per_epoch: 512
batch_per_device: 1
validate_every: 1
pretrained: ""

coarse:
  model: ""

network:
  size: [96, 192, 192]
  window: [3, 4, 4]
  features: 16
  growth: 2
  most_features: 200
  strides: [[2, 2, 2], [2, 2, 2], [2, 2, 2], [2, 2, 2]]
  kernels: [[3, 3, 3], [3, 3, 3], [3, 3, 3], [3, 3, 3], [3, 3, 3]]
  convolutions_per_stage: 2
  convolution_only_stages: 2
  depths: [2, 2, 2, 2]
  heads: [4, 4, 4, 4]
  mlp_ratio: 1
  qkv_bias: false
  qk_scale: auto
  channel_dropout: 0.1
  dropout: 0
  drop_path: 0.1
  deep_supervision: true

optimizer:
  method: adamw
  learning_rate: 5.0e-4
  momentum: 0.9
  nesterov: true
  betas: [0.9, 0.999]
  epsilon: 1.0e-8
  weight_decay: 0.01
  decay_vectors: false
  clip_norm: 12

schedule:
  curve: cosine
  power: 1
  levels: 0
  warmup: auto
  warmup_epochs: 20
  warmup_rate: 5.0e-7
  counts_warmup: true
  final_rate: 5.0e-6
  milestones: []
  period: 0.1
  factor: 0.1

augmentation:
  by_slice: true
  elastic: 0.2
  elastic_strength: 200
  rotation: 0.2
  rotation_degrees: 180
  scale: 0.2
  noise: 0.1
  blur: 0.2
  gain: 0.15
  offset: 0.15
  contrast: 0.15
  low_resolution: 0.25
  inverted_gamma: 0.1
  gamma: 0.3
  mirror: 0

preprocessing:
  orient: true

data:
  classes: 14
  labels: ""
  pseudo_images: ""
  pseudo_labels: ""
  margin_mm: 20
  ignore_header_mismatch: false
  resample_sheared: true
  patient: auto
  orientation: auto

prediction:
  coarse_share: auto
  largest_components: true

metric:
  tolerance_mm: auto
  lesion_iou: 0.1
