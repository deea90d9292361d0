# A frozen DINOv2 and a light head: for up to a few hundred images, in minutes on a CPU.
extends: null
model:
  name: OrientedDetector
  backbone: DINOv2Small
  backbone_weights: imagenet
  freeze: ["^backbone/"]
data:
  image_size: 560
augment:
  scales: [1, 1]
  crop_size: 280
  vertical_flip: true
cache:
  images: true
  views: 1
train:
  epochs: 5
  steps_per_epoch: 400
  batch_size: 8
optimizer:
  name: convmuon
  learning_rate: 3e-3
  weight_decay: 0.05
  global_clipnorm: 10
schedule:
  name: poly
  power: 1
  warmup_steps: 50
inference:
  score_threshold: 0.001 # Its scores are low where it is unsure of a box.
