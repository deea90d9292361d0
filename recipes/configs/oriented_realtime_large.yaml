# realtime on MobileNetV3-Large, with a wider neck: slower, for hard data and long runs.
extends: realtime
model:
  kwargs: {filters: 128}
  backbone: MobileNetV3Large100
  backbone_kwargs: {include_head: false}
