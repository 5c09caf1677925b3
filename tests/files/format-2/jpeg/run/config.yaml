# The settings of this run, as Ingot resolved them.
recipe: anime-diffusion-tiny
family: anime-diffusion
stage: pretraining
seed: 0
epochs: 200
steps: 2
first_epoch: 0
batch_size: 1
accumulate: 1
dropout: 0
validate_every: 10
pretrained: ""
network:
  size: 16
  width: 8
  multipliers: [1]
  blocks: 1
  heads: 1
  groups: 4
  cbam: false
noise:
  steps: 1000
  first_beta: 1e-06
  last_beta: 0.01
finetuning:
  start: inversion
  steps: 10
  eta: 1
  recompute: true
optimizer:
  method: adamw
  learning_rate: 0.002
  momentum: 0.9
  nesterov: false
  betas: [0.9, 0.99]
  epsilon: 1e-08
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
  warmup_epochs: 4
  final_rate: 1e-08
data:
  lines: ""
  warp: true
  shuffle: true
  last_batch: dropped
  hold_out: 0
prediction:
  sampler: ddim
  steps: 1
  eta: 1
  seed: 0
  batch_size: 8
  size: auto
  warp: false
  draw_lines: false
  prefix: ""
run:
  precision: auto
  deterministic: false
  convolutions: fastest
  threads: 1
  workspace_mb: 512
  side_mb: 32
  memory_gb: auto
  data_gb: auto
  log_every: 100
  checkpoint_seconds: 300
  most_skipped_steps: 50
  transport: auto
  bucket_mb: 16
  send_bf16: false
  collectives_in_graphs: auto
  stall_seconds: 300
  snapshot_every: 0
