# A frozen DINOv2 and a light head: for up to a few hundred images, in minutes on a CPU.
extends: null
model:
  name: LightSegmenter
  backbone: DINOv2Small
  backbone_weights: imagenet
  freeze: ["^backbone/(?!neck)"]
data:
  image_size: 384
augment:
  scales: [0.9, 1.5]
cache:
  views: 3
loss:
  class_weights: balanced
  weights: {dice: 1}
train:
  epochs: 5
  steps_per_epoch: 100
  batch_size: 8
optimizer:
  name: adamw
  learning_rate: 3e-3
  weight_decay: 0.05
schedule:
  name: poly
  warmup_steps: 10
per_model:
  EoMT:
    model:
      kwargs: {queries: 50, upscale_blocks: 1, points: null, auxiliary_losses: false}
      freeze: ["^backbone/encoder/(patches|positions|block[0-8])/"] # All before the queries join.
    data: {image_size: 308}
    cache: {views: 5}
    train: {steps_per_epoch: 200, batch_size: 4}
    optimizer: {learning_rate: 1e-3, backbone_rate_scale: 0.03, global_clipnorm: 1}
    schedule: {warmup_steps: 30}
