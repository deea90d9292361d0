# A small network from scratch on generated scenes: offline, in about four minutes.
extends: null
model:
  name: PanopticDeepLab
  kwargs: {filters: 64, sigma: 5, small_area: 256}
  backbone: ResNetMini
  backbone_weights: none
  output_stride: 16
data:
  image_size: 128
augment:
  scales: [0.9, 1.3]
  color: 0.2
loss:
  hard_fraction: 1
  weights: {center: 50, offset: 0.05}
train:
  epochs: 10
  batch_size: 8
optimizer:
  name: adamw
  learning_rate: 4e-3
schedule:
  name: poly
  warmup_steps: 10
evaluation:
  every_epochs: 2
