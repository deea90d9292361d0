format_version: 1
recipe: segmentation
versions:
  zoo: 0.1.0
  keras: 3.15.1
  tensorflow: 2.22.0
  python: 3.11.7
seed: 0
model:
  name: DeepLabV3
  kwargs:
    filters: 8
  freeze: []
  imports: []
  backbone: ResNetMini
  backbone_weights: null
  backbone_kwargs: {}
  output_stride: null
  norm: null
initial:
  checkpoint: null
  skip_last_layers: []
  only: null
data:
  dir: scenes
  dataset: null
  train_split: train
  val_split: val
  extra_train: []
  exclude_val: false
  class_names: null
  image_size:
  - 32
  - 32
  num_classes: null
  ignore_label: 255
  mask_format: auto
  colors: null
train:
  epochs: 1
  steps_per_epoch: 1
  batch_size: 4
  steps_per_call: 1
  early_stopping_patience: null
  callbacks: []
optimizer:
  name: adamw
  learning_rate: 0.001
  reference_batch_size: null
  backbone_rate_scale: 0.1
  momentum: null
  weight_decay: 0.0001
  clipnorm: null
  global_clipnorm: null
  accumulation_steps: 1
  ema: null
  kwargs: {}
schedule:
  name: poly
  warmup_steps: 10
  power: 0.9
  final_fraction: 0.0
  decay_from: 0.0
  boundaries: []
  factor: 0.1
evaluation:
  every_epochs: 1
  max_images: null
  timeout_seconds: 3600.0
checkpoints:
  every_steps: null
  keep: 3
devices:
  strategy: auto
  num_gpus: null
  gpu_devices: null
  memory_growth: true
  tpu: null
  cpu_replicas: null
  mixed_precision: null
  dtype: null
  jit_compile: false
  grappler: {}
logging:
  level: info
  summary_steps: 10
  profile_steps: null
output:
  model_dir: run
  weights_path: null
  tensorboard_path: null
export:
  precision: float32
  input_size: null
  for_cpu: false
augment:
  scales:
  - 0.75
  - 1.5
  flip: true
  color: 0.0
  rand_augment: 0.0
cache:
  views: null
  gigabytes: 20.0
loss:
  class_weights: balanced
  hard_fraction: 1.0
  weights: {}
inference:
  scales:
  - 1.0
  flip: false
prediction:
  tile_size: null
  tile_overlap: 0.25
