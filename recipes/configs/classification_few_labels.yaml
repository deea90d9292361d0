# A frozen DINOv2 and a linear head: for up to a few thousand images, in minutes on a CPU.
extends: null
model:
  name: Classifier
  kwargs: {norm: batch, dropout: 0.5}
  backbone: DINOv2Small
  backbone_weights: imagenet
  freeze: ["^backbone/"]
data:
  image_size: 256 # The transformer then sees 224 pixels.
augment:
  area: [0.95, 1] # Closer crops did not help a frozen network.
  aspect_ratio: [1, 1]
cache:
  views: 2
inference:
  flip: true
train:
  epochs: 2
  steps_per_epoch: 150
  batch_size: 32
optimizer:
  name: adamw
  learning_rate: 3e-3
  weight_decay: 0.05
schedule:
  name: cosine
  warmup_steps: 10
