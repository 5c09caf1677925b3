# A small STAR, which trains on two CPU cores in minutes.
recipe: star-tiny
base: star
steps: 2000
batch_size: 16

network:
  size: 64
  stacks: 1
  levels: 3
  channels: 64
  attention: false

optimizer:
  learning_rate: 0.002

schedule:
  milestones: [0.7, 0.9]

run:
  checkpoint_seconds: 30
