# DeepLab2's schedule for Cityscapes: 60,000 steps.
extends: null
model:
  name: PanopticDeepLab
  backbone: ResNet50
  backbone_weights: imagenet
  norm: batch
data:
  image_size: 1024x2048
augment:
  scales: [0.5, 2.0]
inference:
  center_window: 13
  stuff_area: 2048
train:
  epochs: 60
  steps_per_epoch: 1000
  batch_size: 8
optimizer:
  name: adam
  learning_rate: 2.5e-4
  weight_decay: 0
schedule:
  name: poly
evaluation:
  every_epochs: 5
