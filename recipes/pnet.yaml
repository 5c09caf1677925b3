# DeepIGeoS's P-Net, as published but for the rotation. docs/deepigeos.md explains each key.
recipe: pnet
family: pnet
name: ""
seed: 1111
fold: 0
epochs: 50
steps: auto
batch_per_device: 1
pretrained: ""

plan:
  spacing: 1

network:
  width: 16
  dropout: 0.5
  initialisation: he

optimizer:
  method: sgd
  learning_rate: 0.001
  momentum: 0.99
  nesterov: false
  betas: [0.9, 0.999]
  epsilon: 1.0e-8
  weight_decay: 5.0e-4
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
  rotation_degrees: 22.5
  mirror: 0.5

data:
  channel: auto
  ignore_header_mismatch: false
  ignore_channel_mismatch: false
  resample_sheared: true
  patient: auto

metric:
  tolerance_mm: auto
  lesion_iou: 0.1

run:
  score_training_steps: true
  save_validation_masks: false
