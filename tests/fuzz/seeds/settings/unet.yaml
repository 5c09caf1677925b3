recipe: unet-tiny
steps: &n 2e3
seed: *n
optimizer:
  <<: {method: "adam", nesterov: no}
  betas: [0.9, 0.99]
plan.patch: [8, 8, 8] # z, y, x
