# PyTorch's DCGAN example: 64 px, 25 epochs.
extends: null
model:
  name: DCGAN
data:
  image_size: 64
train:
  epochs: 25
  batch_size: 64
optimizer:
  name: adam
  learning_rate: 2e-4
  weight_decay: 0
  kwargs: {beta_1: 0.5, epsilon: 1e-8}
schedule: {name: constant}
evaluation:
  every_epochs: 5
