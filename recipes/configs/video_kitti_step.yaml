# DeepLab2's schedule for KITTI-STEP: 50,000 steps, from a Cityscapes run.
extends: null
model:
  name: MotionDeepLab
  backbone: ResNet50
  backbone_weights: imagenet
  norm: batch
data:
  image_size: 384x1248
augment:
  scales: [0.5, 2.0]
inference:
  center_window: 13
  stuff_area: 0
train:
  epochs: 50
  steps_per_epoch: 1000
  batch_size: 32
optimizer:
  name: adam
  learning_rate: 1e-4
  weight_decay: 0
schedule:
  name: poly
evaluation:
  every_epochs: 5
