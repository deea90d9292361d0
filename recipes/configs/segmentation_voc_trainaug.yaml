# The standard schedule: ResNet-101, 30,000 steps on trainaug, scored on VOC 2012 val.
extends: null
model:
  name: DeepLabV3
  backbone: ResNet101
  backbone_weights: imagenet
  backbone_kwargs: {multi_grid: [1, 2, 4]}
  output_stride: 16
  norm: batch
data:
  dataset: voc_trainaug
  image_size: 512
augment:
  scales: [0.5, 2.0]
train:
  epochs: 45
  batch_size: 16
optimizer:
  name: sgd
  learning_rate: 0.007
  reference_batch_size: 16
  weight_decay: 1e-4
schedule:
  name: poly
  warmup_steps: 3305 # Five epochs.
