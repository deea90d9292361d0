# DeepLab2's schedule for COCO: 200,000 steps.
extends: null
model:
  name: PanopticDeepLab
  backbone: ResNet50
  backbone_weights: imagenet
  norm: batch
data:
  image_size: 640
augment:
  scales: [0.5, 1.5]
  color: 0.3 # In place of AutoAugment.
inference:
  center_window: 41
  stuff_area: 4096
train:
  epochs: 200
  steps_per_epoch: 1000
  batch_size: 64
optimizer:
  name: adam
  learning_rate: 5e-4
  weight_decay: 0
schedule:
  name: poly
  warmup_steps: 2000
evaluation:
  every_epochs: 5
