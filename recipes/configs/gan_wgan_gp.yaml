# WGAN-GP's conv nets for CIFAR-10: 200,000 steps.
extends: null
model:
  name: WGANGP
  generator: {kwargs: {filters: 128, noise_size: 128}}
  discriminator: {kwargs: {filters: 128}}
data:
  image_size: 32
train:
  epochs: 200
  steps_per_epoch: 1000
  batch_size: 64
optimizer:
  name: adam
  learning_rate: 1e-4
  weight_decay: 0
  kwargs: {beta_1: 0.5, beta_2: 0.9, epsilon: 1e-8}
schedule: {name: constant}
evaluation:
  every_epochs: 5
