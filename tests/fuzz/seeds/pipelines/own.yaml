# AnimeDiffusion's two stages, and the scores on the pictures that they held out.
#   ingot run anime-diffusion.yaml --set data=faces
variables:
  data:
  out: runs/anime-diffusion
  recipe: anime-diffusion
  steps: auto
  finetuning_steps: auto

tasks:
  - name: pretraining
    train: ${recipe}
    data: ${data}
    out: ${out}/pretrained
    steps: ${steps}

  - name: finetuning
    train: anime-diffusion-finetune
    pretrained: ${pretraining}
    data: ${data}
    out: ${out}/finetuned
    steps: ${finetuning_steps}

  - name: scores
    evaluate: ${finetuning}
    data: ${data}
    split: val
