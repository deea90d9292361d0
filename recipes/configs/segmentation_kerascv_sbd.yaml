# KerasCV's published schedule: ResNet50V2, 100 epochs of SBD train, scored on SBD val.
# Unlike KerasCV's script, it keeps void ignored and the aspect ratio, and jitters the scale.
extends: null
model:
  name: DeepLabV3
  backbone: ResNet50V2
  backbone_weights: imagenet
  output_stride: 16
  norm: batch
data:
  dataset: sbd
  image_size: 512
augment:
  scales: [0.5, 2.0]
train:
  epochs: 100
  batch_size: 16
optimizer:
  name: sgd
  learning_rate: 0.007
  reference_batch_size: 16
  weight_decay: 1e-4
  clipnorm: 10
schedule:
  name: piecewise
  boundaries: [30000]
