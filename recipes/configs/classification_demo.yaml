# A small network from scratch on generated figures: offline, in about a minute.
extends: null
model:
  name: Classifier
  backbone: ResNetMini
  backbone_weights: none
data:
  image_size: 32
augment:
  area: [0.6, 1]
train:
  epochs: 5
  batch_size: 32
optimizer:
  name: adamw
  learning_rate: 3e-3
schedule:
  name: cosine
  warmup_steps: 10
