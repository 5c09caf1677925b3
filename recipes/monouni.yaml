# MonoUNI, as published. docs/monouni.md explains each key.
recipe: monouni
family: monouni
seed: 0
epochs: 150
steps: auto
batch_per_device: 8
batch_size: auto
validate_every: 10
pretrained: ""
resume_pretrained: false

classes:
  - [car, van]
  - [big_vehicle, bus, truck]
  - [pedestrian, barrow]
  - [cyclist, motorcyclist, tricyclist]

network:
  size: [960, 512]
  channels: [16, 32, 64, 128, 256, 512]
  head_channels: 256
  slots: auto
  synchronised_norm: false
  frozen: []
  pretrained_part: all

depth:
  nearest: [0, 30, 60, 90, 120]
  farthest: [40, 70, 100, 130, 180]
  focal: auto

loss:
  weighting: hierarchical
  classes: auto
  centre: 2d

optimizer:
  method: adam
  learning_rate: 0.00125
  momentum: 0.9
  nesterov: false
  betas: [0.9, 0.999]
  epsilon: 1.0e-8
  weight_decay: 1.0e-5
  decay_vectors: true
  decay_biases: false
  clip_norm: 0

schedule:
  curve: milestones
  milestones: [0.633, 0.833] # the first epochs past these are 95 and 125
  factor: 0.1
  period: 1
  power: 0.9
  levels: 150
  warmup: 0.0333333333
  warmup_rate: 1.0e-5
  final_rate: 0

augmentation:
  mirror: 0.5
  crop: 0.5
  smallest_crop: 0.66
  expand: 0.5
  largest_expansion: 1.5
  keep_empty: 0.3

data:
  name: ""
  frame: upright
  last_batch: filled
  scored: all

metric:
  classes: auto
  masks: auto
  coco_recalls: 101point

prediction:
  threshold: 0.2

run:
  snapshot_every: 0
  mfast_name: ""
