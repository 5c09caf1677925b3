# AnimeDiffusion's second stage, as published. The network is that of --pretrained.
base: anime-diffusion
recipe: anime-diffusion-finetune
stage: finetuning
epochs: 10
validate_every: 1

run:
  log_every: 10
