# P-Net, and then the R-Net that refines its masks.
#   ingot run deepigeos.yaml --set data=BraTS2021
variables:
  data:
  out: runs/deepigeos
  steps: auto

tasks:
  - name: proposal
    train: pnet
    data: ${data}
    out: ${out}/pnet
    steps: ${steps}

  - name: refinement
    train: rnet
    pnet: ${proposal}
    data: ${data}
    out: ${out}/rnet
    steps: ${steps}

  - name: scores
    evaluate: ${refinement}
    data: ${data}
    split: val
