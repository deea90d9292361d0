# DeepLab2's schedule for SemKITTI-DVPS: 120,000 steps, from a Cityscapes run.
extends: null
model:
  name: ViPDeepLab
  backbone: ResNet50
  backbone_weights: imagenet
  backbone_kwargs: {deep_stem: true}
  norm: batch
data:
  image_size: 384x1280
  description: semkitti_dvps
augment:
  scales: [0.5, 2.0]
inference:
  center_window: 13
  stuff_area: 2048
train:
  epochs: 120
  steps_per_epoch: 1000
  batch_size: 16
optimizer:
  name: adam
  learning_rate: 2.5e-4
  weight_decay: 0
schedule:
  name: poly
evaluation:
  every_epochs: 5
