# A small U-Net, which trains on two CPU cores in minutes.
recipe: unet-tiny
base: unet
steps: 800
steps_per_epoch: 50
batch_size: 2
validation_batches: 4

plan:
  memory_gb: 0.1
  features: [8, 16, 32]

optimizer:
  method: adamw
  learning_rate: 0.003

run:
  log_every: 10
  checkpoint_seconds: 30
