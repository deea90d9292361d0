"""The parameters of each model, and its arithmetic for one image."""

from typing import Any

from zoo.config.command_line import import_tensorflow

_CLASSES, _SIZE = 21, (512, 512)
_DETECTORS = "RetinaNet", "FasterRCNN", "MaskRCNN", "CascadeRCNN", "CascadeMaskRCNN"


def main() -> None:
    import_tensorflow(verbose=False)
    import tensorflow as tf

    from zoo import models
    from zoo.serving.predictors.flops import multiply_adds

    def show(name: str, model: Any, network: Any, size: tuple[int, int] = _SIZE) -> None:
        flops = 2 * multiply_adds(network, size)
        print(f"{name:<36}{model.count_params() / 1e6:>6.1f} M{flops / 1e9:>8.1f} GFLOPs")

    def build(name: str, backbone: Any) -> Any:
        return models.create(name, num_classes=_CLASSES, backbone=backbone)

    model = build("Classifier", models.ResNet50())
    show("Classifier ResNet50, 224 px", model, model, (224, 224))
    for name, kind in (
        ("DeepLabV3", models.ResNet50),
        ("DeepLabV3Plus", models.ResNet50),
        ("LightSegmenter", models.DINOv2Small),
    ):
        show(f"{name} {kind.__name__}", model := build(name, kind(output_stride=16)), model)
    for name in _DETECTORS:
        show(f"{name} ResNet50", model := build(name, models.ResNet50()), model.detect)
    for name in "DenseDetector", "DenseMaskDetector", "RFDETR", "RFDETRSeg":
        show(f"{name} DINOv2Small", model := build(name, models.DINOv2Small()), model.detect)
    for light, filters in (models.MobileNetV4ConvSmall, 96), (models.MobileNetV3Large100, 128):
        model = models.DenseDetector(_CLASSES, light(include_head=False), filters=filters)
        show(f"DenseDetector {light.__name__}", model, model.detect)
        model = models.LiteUNet(_CLASSES, light(include_head=False), filters=filters)
        show(f"LiteUNet {light.__name__}", model, model)
    show("EoMT DINOv2Small", model := build("EoMT", models.DINOv2Small()), model)
    model = build("PanopticDeepLab", models.ResNet50())
    show("PanopticDeepLab ResNet50", model, model)

    for name, side in ("DCGAN", 64), ("SNGAN", 32), ("Pix2Pix", 256), ("CycleGAN", 256):
        generator = models.create(name, image_shape=(side, side, 3)).generator
        inputs = tf.zeros((1, *generator.inputs[0].shape[1:]))
        show(f"{name} generator, {side} px", generator, lambda _, g=generator, x=inputs: g(x))


if __name__ == "__main__":
    main()
