# OrientedDetector on MobileNetV4, for a camera on one CPU core.
# Named in --config, it has its image size, its crops and its steps fitted to the data.
extends: null
model:
  name: OrientedDetector
  # From the usual prior of 0.01, much of a short run goes into lowering the background's scores.
  kwargs: {filters: 96, dropout: 0, prior_probability: 0.001}
  backbone: MobileNetV4ConvSmall
  backbone_kwargs: {include_head: false}
  backbone_weights: imagenet
  norm: frozen # This needs small steps in the backbone, and then learns faster.
  freeze: ["^backbone/(stem|stage0)"] # These cost a quarter of a step, and need not change.
data:
  image_size: 320
augment:
  scales: [0.6, 1.4]
  vertical_flip: true
  rotation: 180
  mosaic: 1
  color: 0.3
cache:
  images: true
train:
  epochs: 5
  steps_per_epoch: 400
  batch_size: 8
optimizer:
  name: convmuon
  learning_rate: 8e-3
  backbone_rate_scale: 0.04
  weight_decay: 0.05
  global_clipnorm: 10
schedule:
  name: poly
  power: 1
  warmup_steps: 50
inference:
  score_threshold: 0.001 # Its scores are low where it is unsure of a box.
