# The coarse stage of two-stage PHTrans, as published. It learns all organs as one class.
recipe: phtrans-coarse
base: phtrans-fine
family: phtrans-coarse

coarse: null

network:
  size: [64, 64, 64]
  window: [4, 4, 4]
