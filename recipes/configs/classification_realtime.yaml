# MobileNetV4, for a camera on one CPU core.
# Named in --config, it has its steps fitted to the data.
extends: null
model:
  name: Classifier
  kwargs: {dropout: 0.2}
  backbone: MobileNetV4ConvSmall
  backbone_weights: imagenet
  norm: frozen # This needs small steps in the backbone, and then learns faster.
  freeze: ["^backbone/(stem|stage0)"] # These cost a quarter of a step, and need not change.
data:
  image_size: 224
augment:
  area: [0.5, 1]
  color: 0.2
cache:
  images: true
loss:
  label_smoothing: 0.1
train:
  epochs: 5
  steps_per_epoch: 100
  batch_size: 16
optimizer:
  name: adamw
  learning_rate: 2e-3
  backbone_rate_scale: 0.02
  weight_decay: 0.05
schedule:
  name: cosine
  warmup_steps: 20
