# An ImageNet backbone on a few hundred or thousand images of your own.
extends: null
model:
  name: Classifier
  backbone: ResNet50
  backbone_weights: imagenet
data:
  image_size: 224
augment:
  area: [0.5, 1]
loss:
  label_smoothing: 0.1
train:
  epochs: 10
  batch_size: 16
optimizer:
  name: adamw
  learning_rate: 2e-3
  backbone_rate_scale: 0.05
  weight_decay: 0.05
schedule:
  name: cosine
  warmup_steps: 10
