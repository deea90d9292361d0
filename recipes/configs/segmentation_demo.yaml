# A small network from scratch on generated scenes: offline, in about three minutes.
extends: null
model:
  name: DeepLabV3
  backbone: ResNetMini
  backbone_weights: none
data:
  image_size: 128
augment:
  scales: [0.9, 1.3]
  color: 0.2
train:
  epochs: 8
  batch_size: 8
optimizer:
  name: adamw
  learning_rate: 4e-3
schedule:
  name: poly
  warmup_steps: 10
per_model:
  DeepLabV3, DeepLabV3Plus:
    model:
      kwargs: {filters: 64}
