# nnU-Net's five folds and their cross-validation. The folder `out` is then an ensemble.
#   ingot run unet-folds.yaml --set data=Task04_Hippocampus
variables:
  data:
  out: runs/unet
  recipe: unet
  steps: 250000

tasks:
  - name: fold-0
    train: ${recipe}
    data: ${data}
    out: ${out}/fold_0
    steps: ${steps}
    set: {fold: 0}

  - name: fold-1
    train: ${recipe}
    data: ${data}
    out: ${out}/fold_1
    steps: ${steps}
    set: {fold: 1}

  - name: fold-2
    train: ${recipe}
    data: ${data}
    out: ${out}/fold_2
    steps: ${steps}
    set: {fold: 2}

  - name: fold-3
    train: ${recipe}
    data: ${data}
    out: ${out}/fold_3
    steps: ${steps}
    set: {fold: 3}

  - name: fold-4
    train: ${recipe}
    data: ${data}
    out: ${out}/fold_4
    steps: ${steps}
    set: {fold: 4}

  - name: cross-validation
    evaluate: ${out}
    data: ${data}
    split: val
    out: ${out}/cross-validation
