# The authors' pix2pix: 256 px, 100 epochs and 100 of decay.
extends: null
model:
  name: Pix2Pix
data:
  image_size: 256
augment:
  zoom: 1.117 # 286 pixels.
  flip: true
train:
  epochs: 200
  batch_size: 1
optimizer:
  name: adam
  learning_rate: 2e-4
  weight_decay: 0
  kwargs: {beta_1: 0.5, epsilon: 1e-8}
schedule: {name: poly, power: 1, decay_from: 0.5}
evaluation:
  every_epochs: 5
