# AnimeDiffusion's second stage, as published. It takes its network from --pretrained.
base: anime-diffusion
recipe: anime-diffusion-finetune
stage: finetuning
epochs: 10
validate_every: 1

run:
  log_every: 10
