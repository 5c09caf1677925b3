# DeepIGeoS's R-Net, as published. It refines the masks of a trained P-Net.
recipe: rnet
base: pnet
family: rnet

pnet:
  model: ""
  name: ""

plan:
  spacing: auto

clicks:
  smallest_error: 30
  pixels_per_click: 100
