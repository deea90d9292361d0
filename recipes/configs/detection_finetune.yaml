# An ImageNet backbone on a few hundred images of your own.
extends: null
model:
  name: RetinaNet
  backbone: ResNet50
  backbone_weights: imagenet
data:
  image_size: 512
augment:
  scales: [0.8, 1.2]
train:
  epochs: 20
  batch_size: 4
optimizer:
  name: adamw
  learning_rate: 3e-4
  global_clipnorm: 10
schedule:
  name: cosine
  warmup_steps: 25
per_model:
  RetinaNet:
    model:
      # Smaller anchors than the paper's, which were made for images of 800 pixels.
      kwargs: {anchor_scale: 3, anchors_per_object: 9, norm: group}
    optimizer: {learning_rate: 1e-3, backbone_rate_scale: 0.3}
  FasterRCNN, MaskRCNN, CascadeRCNN, CascadeMaskRCNN:
    model:
      kwargs: {proposals: 500, sampled_regions: 128}
  DETR, MaskDETR:
    # From ImageNet alone, its transformer would need tens of thousands of images.
    initial: {pretrained: detr_resnet50_coco}
    model:
      freeze: ["^backbone/"]
      kwargs: {spare_logits: 91} # Also with --initial_checkpoint, so that the class head fits.
    data: {image_size: 480}
    augment:
      scales: [0.9, 1.1]
    optimizer: {learning_rate: 5e-5, global_clipnorm: 0.1}
  MaskDETR:
    optimizer:
      rate_scales: {"^(pyramid|mask_head)/": 40} # These start at random.
      kwargs: {epsilon: 1e-12} # Once clipped, their first gradients are far below Adam's own.
  RFDETR, RFDETRSeg:
    model: {backbone: DINOv2Small}
    data: {image_size: 504}
    optimizer: {learning_rate: 2e-4, backbone_rate_scale: 0.1, global_clipnorm: 0.1}
  EoMT:
    model: {backbone: DINOv2Small}
    data: {image_size: 504}
    optimizer: {learning_rate: 3e-4, backbone_rate_scale: 0.1, weight_decay: 0.05, global_clipnorm: 1}
    schedule: {warmup_steps: 50}
  DenseDetector, DenseMaskDetector:
    augment: {scales: [0.6, 1.4]}
    train: {batch_size: 8}
    optimizer: {name: convmuon, learning_rate: 3e-3, backbone_rate_scale: 0.1, weight_decay: 0.05}
    schedule: {warmup_steps: 50}
    inference: {score_threshold: 0.001} # Its scores are low where it is unsure of a box.
