# A small network from scratch on generated harbours: offline, in a minute or two.
extends: null
model:
  name: OrientedDetector
  kwargs: {filters: 48, dropout: 0}
  backbone: ResNetMini
  backbone_weights: none
data:
  image_size: 128x192
augment:
  scales: [0.85, 1.15]
  vertical_flip: true
  rotation: 180
train:
  epochs: 5
  steps_per_epoch: 200
  batch_size: 8
optimizer:
  name: convmuon
  learning_rate: 1e-2
  global_clipnorm: 10
schedule:
  name: cosine
  warmup_steps: 25
