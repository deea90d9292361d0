# An ImageNet backbone on a few hundred images of your own.
extends: null
model:
  name: KeypointDetector
  backbone: ResNet50
  backbone_weights: imagenet
data:
  image_size: 512
augment:
  scales: [0.6, 1.4]
  rotation: 20
train:
  epochs: 20
  batch_size: 8
optimizer:
  name: convmuon
  learning_rate: 3e-3
  backbone_rate_scale: 0.1
  weight_decay: 0.05
  global_clipnorm: 10
schedule:
  name: cosine
  warmup_steps: 50
inference:
  score_threshold: 0.001 # Its scores are low where it is unsure of a box.
  iou_threshold: 0.65 # The boxes of two subjects may overlap much.
