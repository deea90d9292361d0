# EoMT in the last blocks of DINOv2: for up to a few hundred images, in minutes on a CPU.
extends: null
model:
  name: EoMT
  backbone: DINOv2Small
  backbone_weights: imagenet
  freeze: ["^backbone/(?!neck)"]
data:
  image_size: 280
augment:
  scales: [0.9, 1.5]
cache:
  views: 4
loss:
  class_weights: balanced
  hard_fraction: 1
train:
  epochs: 5
  steps_per_epoch: 160
  batch_size: 4
optimizer:
  name: adamw
  learning_rate: 1e-3
  weight_decay: 0.05
  global_clipnorm: 1
schedule:
  name: poly
  warmup_steps: 30
per_model:
  EoMT:
    model:
      kwargs: {queries: 30, upscale_blocks: 1, points: null}
      freeze: ["^backbone/encoder/(patches|positions|block[0-8])/"] # All before the queries join.
    optimizer: {backbone_rate_scale: 0.05}
    inference: {score_threshold: 0.3, overlap_threshold: 0.3} # A short run is less sure.
