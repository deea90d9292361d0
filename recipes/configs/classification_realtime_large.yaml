# realtime on MobileNetV3-Large: slower, for hard data.
extends: realtime
model:
  backbone: MobileNetV3Large100
