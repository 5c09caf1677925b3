# A large teacher labels more scans, and the published student learns from both kinds.
#   ingot run phtrans-self-training.yaml --set labelled=FLARE22 --set unlabelled=Unlabeled
variables:
  labelled:
  unlabelled:
  out: runs/phtrans
  steps: auto

tasks:
  - name: teacher-coarse
    train: phtrans-coarse
    data: ${labelled}
    out: ${out}/teacher-coarse
    steps: ${steps}

  - name: teacher
    train: phtrans-fine
    coarse: ${teacher-coarse}
    data: ${labelled}
    out: ${out}/teacher
    steps: ${steps}
    set:
      network.features: 32
      network.most_features: 320

  - name: pseudo-labels
    predict:
      - ${teacher}
      - ${unlabelled}
    out: ${out}/pseudo-labels

  - name: student-coarse
    train: phtrans-coarse
    data: ${labelled}
    out: ${out}/student-coarse
    steps: ${steps}
    set:
      data.pseudo_images: ${unlabelled}
      data.pseudo_labels: ${pseudo-labels}

  - name: student
    train: phtrans-fine
    coarse: ${student-coarse}
    data: ${labelled}
    out: ${out}/student
    steps: ${steps}
    set:
      data.pseudo_images: ${unlabelled}
      data.pseudo_labels: ${pseudo-labels}
