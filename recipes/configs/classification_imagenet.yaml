# The published schedule: ResNet-50 from scratch, 90 epochs of ImageNet (Goyal et al., 2017).
extends: null
model:
  name: Classifier
  backbone: ResNet50
  backbone_weights: none
data:
  dataset: tfds:imagenet2012 # TFDS needs its archives fetched by hand. Or use --data_dir.
  image_size: 224
inference:
  crop_fraction: 0.875
train:
  epochs: 90
  batch_size: 256
optimizer:
  name: sgd
  learning_rate: 0.1
  reference_batch_size: 256
  weight_decay: 1e-4
  kwargs: {nesterov: true}
schedule:
  name: piecewise
  boundaries: [150120, 300240, 400320] # After 30, 60 and 80 epochs.
  warmup_steps: 25020
