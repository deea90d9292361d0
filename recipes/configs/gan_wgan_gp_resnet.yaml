# WGAN-GP's residual nets for CIFAR-10: 100,000 steps.
extends: null
model:
  name: WGANGP
  generator: {name: residual_generator, kwargs: {filters: 128}}
  discriminator: {name: residual_discriminator, kwargs: {spectral_norm: false}}
data:
  image_size: 32
train:
  epochs: 100
  steps_per_epoch: 1000
  batch_size: 64
optimizer:
  name: adam
  learning_rate: 2e-4
  weight_decay: 0
  kwargs: {beta_1: 0.0, beta_2: 0.9, epsilon: 1e-8}
schedule: {name: poly, power: 1}
evaluation:
  every_epochs: 5
