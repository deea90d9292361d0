# A small network from scratch on generated scenes: offline, in about three minutes.
extends: null
model:
  name: RetinaNet
  kwargs: {filters: 32}
  backbone: ResNetMini
  backbone_weights: none
data:
  image_size: 128x192
augment:
  scales: [0.85, 1.15]
train:
  epochs: 5
  batch_size: 4
optimizer:
  name: adamw
  learning_rate: 3e-3
  global_clipnorm: 10
schedule:
  name: cosine
  warmup_steps: 25
per_model:
  RFDETR, RFDETRSeg, EoMT:
    model: {kwargs: null}
  RetinaNet:
    model:
      kwargs: {depth: 2, norm: group}
  FasterRCNN, MaskRCNN, CascadeRCNN, CascadeMaskRCNN:
    model:
      kwargs: {proposals: 100, sampled_regions: 32}
  DenseDetector, DenseMaskDetector:
    optimizer: {name: convmuon, learning_rate: 1e-2}
  DETR, MaskDETR: # This shows that they run. From scratch, they need far more steps.
    model:
      kwargs: {filters: 64, heads: 4, depth: 2, queries: 20, dropout: 0}
    optimizer: {learning_rate: 1e-3, global_clipnorm: 0.1}
  RFDETR, RFDETRSeg:
    model:
      kwargs: {filters: 64, heads: 4, cross_heads: 4, mlp_filters: 128, depth: 2, queries: 20, groups: 3}
    optimizer: {learning_rate: 1e-3, global_clipnorm: 0.1}
  EoMT: # This shows that it runs. From scratch, a ViT needs far more steps.
    model:
      kwargs: {queries: 20, query_blocks: 2, upscale_blocks: 1, points: null}
      backbone: ViT
      backbone_kwargs: {width: 64, depth: 4, patch: 8, grid: 16}
    optimizer: {learning_rate: 1e-3, global_clipnorm: 1}
