# A frozen DINOv2 and a narrow Faster R-CNN: for up to a few hundred images, in minutes on a CPU.
extends: null
model:
  name: FasterRCNN
  kwargs: {filters: 64}
  backbone: DINOv2Small
  backbone_kwargs: {dropout: 0.1}
  backbone_weights: imagenet
  freeze: ["^backbone/(?!neck)"]
data:
  image_size: 384
augment:
  scales: [0.8, 1.3]
cache:
  views: 3
train:
  epochs: 5
  steps_per_epoch: 80
  batch_size: 4
optimizer:
  name: adamw
  learning_rate: 1e-3
  weight_decay: 0.05
  global_clipnorm: 10
schedule:
  name: cosine
  warmup_steps: 25
per_model:
  RetinaNet:
    model:
      kwargs: {filters: 96, depth: 1, anchor_ratios: [1], anchors_per_object: 9, norm: group}
  FasterRCNN, MaskRCNN, CascadeRCNN, CascadeMaskRCNN:
    model:
      kwargs: {proposals: 300, sampled_regions: 64}
  RFDETR, RFDETRSeg, EoMT:
    model: {kwargs: null, backbone_kwargs: null}
  RFDETR, RFDETRSeg:
    model:
      kwargs: {depth: 2, queries: 100, groups: 3, mlp_filters: 512}
    data: {image_size: 392}
    train: {steps_per_epoch: 300}
    optimizer: {learning_rate: 5e-4, weight_decay: 1e-4, global_clipnorm: 0.1}
  EoMT:
    model:
      kwargs: {queries: 50, upscale_blocks: 1, points: null}
      freeze: ["^backbone/encoder/(patches|positions|block[0-8])/"] # All before the queries join.
    data: {image_size: 336}
    train: {steps_per_epoch: 120}
    optimizer: {backbone_rate_scale: 0.05, global_clipnorm: 1}
  DenseDetector, DenseMaskDetector:
    model: {kwargs: null, backbone_kwargs: null, freeze: ["^backbone/"]}
    data: {image_size: 560}
    augment: {scales: [1, 1], crop_size: 280}
    cache: {images: true, views: 1}
    train: {steps_per_epoch: 400, batch_size: 8}
    optimizer: {name: convmuon, learning_rate: 3e-3}
    schedule: {name: poly, power: 1, warmup_steps: 50}
    inference: {score_threshold: 0.001} # Its scores are low where it is unsure of a box.
