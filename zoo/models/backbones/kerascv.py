"""MobileNetV3, EfficientNetV2, CSPDarkNet and DenseNet, built by KerasCV.

KerasCV's named variants fetch their settings from Kaggle. The papers' tables are written out here
instead, so that they build offline.
"""

from collections.abc import Sequence
from typing import Any

from zoo.models.backbones.kerascv_adapter import KerasCVBackbone
from zoo.models.registry import register


def _columns(names: str, rows: Sequence[Sequence[Any]]) -> dict[str, list[Any]]:
    columns = zip(*rows, strict=True)
    return {
        f"stackwise_{name}": list(values)
        for name, values in zip(names.split(), columns, strict=True)
    }


def _mobilenet(*rows: tuple[int, int, int, bool, bool, int]) -> dict[str, Any]:
    """Reads rows of kernel size, expanded width, filters, squeeze-excite, hard swish, stride."""
    inputs = [16, *(row[2] for row in rows)]
    return _columns(
        "kernel_size expansion filters se_ratio activation stride",
        [
            (
                size,
                wide / narrow,
                filters,
                0.25 if excite else None,
                "hard_swish" if swish else "relu",
                stride,
            )
            for (size, wide, filters, excite, swish, stride), narrow in zip(
                rows, inputs, strict=False
            )
        ],
    )


def _efficientnet(
    widths: Sequence[int], repeats: Sequence[int], width: float = 1.0, depth: float = 1.0
) -> dict[str, Any]:
    """Builds KerasCV's settings. `widths` are the stem's filters and then each stage's."""
    return {
        "width_coefficient": width,
        "depth_coefficient": depth,
        "stackwise_input_filters": list(widths[:-1]),
        "stackwise_output_filters": list(widths[1:]),
        "stackwise_num_repeats": list(repeats),
        "stackwise_kernel_sizes": [3] * 6,
        "stackwise_expansion_ratios": [1, 4, 4, 4, 6, 6],
        "stackwise_squeeze_and_excite_ratios": [0, 0, 0, 0.25, 0.25, 0.25],
        "stackwise_strides": [1, 2, 2, 2, 1, 2],
        "stackwise_conv_types": ["fused"] * 3 + ["unfused"] * 3,
    }


def _darknet(channels: int, depth: int) -> dict[str, Any]:
    return {
        "stackwise_channels": [channels * factor for factor in (1, 2, 4, 8)],
        "stackwise_depth": [depth * factor for factor in (1, 3, 3, 1)],
    }


def _densenet(third_stage: int, fourth_stage: int) -> dict[str, Any]:
    return {"stackwise_num_repeats": [6, 12, third_stage, fourth_stage]}


_EFFICIENTNET_B = (32, 16, 32, 48, 96, 112, 192), (1, 2, 2, 3, 5, 8)


@register
class MobileNetV3Small(KerasCVBackbone):
    """MobileNetV3-Small (Howard et al., 2019). `KerasCVBackbone` has the arguments."""

    family, preset = "MobileNetV3Backbone", "mobilenet_v3_small"
    settings = _mobilenet(
        (3, 16, 16, True, False, 2),
        (3, 72, 24, False, False, 2),
        (3, 88, 24, False, False, 1),
        (5, 96, 40, True, True, 2),
        *[(5, 240, 40, True, True, 1)] * 2,
        (5, 120, 48, True, True, 1),
        (5, 144, 48, True, True, 1),
        (5, 288, 96, True, True, 2),
        *[(5, 576, 96, True, True, 1)] * 2,
    )


@register
class MobileNetV3Large(KerasCVBackbone):
    """MobileNetV3-Large (Howard et al., 2019). `KerasCVBackbone` has the arguments."""

    family, preset = "MobileNetV3Backbone", "mobilenet_v3_large"
    settings = _mobilenet(
        (3, 16, 16, False, False, 1),
        (3, 64, 24, False, False, 2),
        (3, 72, 24, False, False, 1),
        (5, 72, 40, True, False, 2),
        *[(5, 120, 40, True, False, 1)] * 2,
        (3, 240, 80, False, True, 2),
        (3, 200, 80, False, True, 1),
        *[(3, 184, 80, False, True, 1)] * 2,
        (3, 480, 112, True, True, 1),
        (3, 672, 112, True, True, 1),
        (5, 672, 160, True, True, 2),
        *[(5, 960, 160, True, True, 1)] * 2,
    )


@register
class EfficientNetV2B0(KerasCVBackbone):
    """EfficientNetV2-B0 (Tan and Le, 2021). `KerasCVBackbone` has the arguments."""

    family, preset = "EfficientNetV2Backbone", "efficientnetv2_b0"
    settings = _efficientnet(*_EFFICIENTNET_B)


@register
class EfficientNetV2B1(KerasCVBackbone):
    """EfficientNetV2-B1 (Tan and Le, 2021). `KerasCVBackbone` has the arguments."""

    family, preset = "EfficientNetV2Backbone", "efficientnetv2_b1"
    settings = _efficientnet(*_EFFICIENTNET_B, depth=1.1)


@register
class EfficientNetV2B2(KerasCVBackbone):
    """EfficientNetV2-B2 (Tan and Le, 2021). `KerasCVBackbone` has the arguments."""

    family, preset = "EfficientNetV2Backbone", "efficientnetv2_b2"
    settings = _efficientnet(*_EFFICIENTNET_B, width=1.1, depth=1.2)


@register
class EfficientNetV2S(KerasCVBackbone):
    """EfficientNetV2-S (Tan and Le, 2021). `KerasCVBackbone` has the arguments."""

    family, preset = "EfficientNetV2Backbone", "efficientnetv2_s"
    settings = _efficientnet((24, 24, 48, 64, 128, 160, 256), (2, 4, 4, 6, 9, 15))


@register
class CSPDarkNetTiny(KerasCVBackbone):
    """CSPDarkNet-Tiny (Ge et al., 2021). `KerasCVBackbone` has the arguments."""

    family, preset = "CSPDarkNetBackbone", "csp_darknet_tiny"
    settings = _darknet(48, 1)


@register
class CSPDarkNetS(KerasCVBackbone):
    """CSPDarkNet-S (Ge et al., 2021). `KerasCVBackbone` has the arguments."""

    family, preset = "CSPDarkNetBackbone", "csp_darknet_s"
    settings = _darknet(64, 1)


@register
class CSPDarkNetM(KerasCVBackbone):
    """CSPDarkNet-M (Ge et al., 2021). `KerasCVBackbone` has the arguments."""

    family, preset = "CSPDarkNetBackbone", "csp_darknet_m"
    settings = _darknet(96, 2)


@register
class CSPDarkNetL(KerasCVBackbone):
    """CSPDarkNet-L (Ge et al., 2021). `KerasCVBackbone` has the arguments."""

    family, preset = "CSPDarkNetBackbone", "csp_darknet_l"
    settings = _darknet(128, 3)


@register
class DenseNet121(KerasCVBackbone):
    """DenseNet-121 (Huang et al., 2017). `KerasCVBackbone` has the arguments."""

    family, preset = "DenseNetBackbone", "densenet121"
    settings = _densenet(24, 16)


@register
class DenseNet169(KerasCVBackbone):
    """DenseNet-169 (Huang et al., 2017). `KerasCVBackbone` has the arguments."""

    family, preset = "DenseNetBackbone", "densenet169"
    settings = _densenet(32, 32)


@register
class DenseNet201(KerasCVBackbone):
    """DenseNet-201 (Huang et al., 2017). `KerasCVBackbone` has the arguments."""

    family, preset = "DenseNetBackbone", "densenet201"
    settings = _densenet(48, 32)
