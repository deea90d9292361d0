# From scratch or --initial_checkpoint, on a few hundred or thousand images of your own.
extends: null
model:
  name: DCGAN
data:
  image_size: 64
augment:
  flip: true
  discriminator: diffaugment
train:
  epochs: 40
  steps_per_epoch: 500
  batch_size: 32
optimizer:
  name: adam
  learning_rate: 4e-4
  weight_decay: 0
  ema: 0.99
  kwargs: {beta_1: 0.5}
schedule: {name: poly, power: 1, decay_from: 0.5}
per_model:
  SNGAN:
    model:
      generator: {kwargs: {filters: 128}}
    loss: {discriminator_steps: 1}
    optimizer: {kwargs: {beta_1: 0.0, beta_2: 0.9}}
  Pix2Pix:
    data: {image_size: 256}
    augment: {zoom: 1.117, discriminator: null}
    train: {batch_size: 2}
    optimizer: {learning_rate: 2e-4}
  CycleGAN:
    data: {image_size: 256}
    augment: {zoom: 1.117, discriminator: null}
    train: {batch_size: 2}
    optimizer: {learning_rate: 2e-4}
