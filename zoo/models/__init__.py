"""Backbones and task models, as attributes and by name."""

from zoo.engine import Model, Phase
from zoo.models.backbones.backbone import Backbone
from zoo.models.backbones.dinov2 import DINOv2Base, DINOv2Large, DINOv2Small
from zoo.models.backbones.functional import KerasBackbone
from zoo.models.backbones.kerascv import (
    CSPDarkNetL,
    CSPDarkNetM,
    CSPDarkNetS,
    CSPDarkNetTiny,
    DenseNet121,
    DenseNet169,
    DenseNet201,
    EfficientNetV2B0,
    EfficientNetV2B1,
    EfficientNetV2B2,
    EfficientNetV2S,
    MobileNetV3Large,
    MobileNetV3Small,
)
from zoo.models.backbones.mobilenet import MobileNetV3Large100, MobileNetV4ConvSmall
from zoo.models.backbones.resnet import (
    ResNet18,
    ResNet34,
    ResNet50,
    ResNet50V2,
    ResNet101,
    ResNet101V2,
    ResNet152,
    ResNetMini,
)
from zoo.models.backbones.vit import ViT
from zoo.models.classification import Classifier
from zoo.models.detection.dense import DenseDetector, DenseMaskDetector
from zoo.models.detection.detector import Detector, Selection, Thresholds
from zoo.models.detection.detr import DETR, MaskDETR
from zoo.models.detection.keypoints import KeypointDetector
from zoo.models.detection.oriented import OrientedDetector
from zoo.models.detection.rcnn import CascadeMaskRCNN, CascadeRCNN, FasterRCNN, MaskRCNN
from zoo.models.detection.retinanet import RetinaNet
from zoo.models.detection.rfdetr import RFDETR, RFDETRSeg
from zoo.models.eomt.instance import InstanceEoMT
from zoo.models.eomt.panoptic import PanopticEoMT
from zoo.models.eomt.semantic import EoMT
from zoo.models.gan.base import GAN
from zoo.models.gan.dcgan_networks import dcgan_discriminator, dcgan_generator
from zoo.models.gan.networks import list_networks, register_network
from zoo.models.gan.residual_networks import residual_discriminator, residual_generator
from zoo.models.gan.samplers import DCGAN, SNGAN, WGANGP, Sampler
from zoo.models.gan.translation_networks import (
    patch_discriminator,
    resnet_generator,
    unet_generator,
)
from zoo.models.gan.translators import CycleGAN, Pix2Pix, Translator
from zoo.models.panoptic.base import Tracker
from zoo.models.panoptic.grouping import Grouping
from zoo.models.panoptic.panoptic_deeplab import PanopticDeepLab
from zoo.models.panoptic.video import MotionDeepLab, ViPDeepLab
from zoo.models.pretrained import from_pretrained, list_pretrained
from zoo.models.registry import create, list_models, register
from zoo.models.sam.model import SAM
from zoo.models.segmentation.deeplab import DeepLabV3, DeepLabV3Plus
from zoo.models.segmentation.light import LightSegmenter
from zoo.models.segmentation.segmenter import Segmenter
from zoo.models.segmentation.unet import LiteUNet

__all__ = [
    "DCGAN",
    "DETR",
    "GAN",
    "RFDETR",
    "SAM",
    "SNGAN",
    "WGANGP",
    "Backbone",
    "CSPDarkNetL",
    "CSPDarkNetM",
    "CSPDarkNetS",
    "CSPDarkNetTiny",
    "CascadeMaskRCNN",
    "CascadeRCNN",
    "Classifier",
    "CycleGAN",
    "DINOv2Base",
    "DINOv2Large",
    "DINOv2Small",
    "DeepLabV3",
    "DeepLabV3Plus",
    "DenseDetector",
    "DenseMaskDetector",
    "DenseNet121",
    "DenseNet169",
    "DenseNet201",
    "Detector",
    "EfficientNetV2B0",
    "EfficientNetV2B1",
    "EfficientNetV2B2",
    "EfficientNetV2S",
    "EoMT",
    "FasterRCNN",
    "Grouping",
    "InstanceEoMT",
    "KerasBackbone",
    "KeypointDetector",
    "LightSegmenter",
    "LiteUNet",
    "MaskDETR",
    "MaskRCNN",
    "MobileNetV3Large",
    "MobileNetV3Large100",
    "MobileNetV3Small",
    "MobileNetV4ConvSmall",
    "Model",
    "MotionDeepLab",
    "OrientedDetector",
    "PanopticDeepLab",
    "PanopticEoMT",
    "Phase",
    "Pix2Pix",
    "RFDETRSeg",
    "ResNet18",
    "ResNet34",
    "ResNet50",
    "ResNet50V2",
    "ResNet101",
    "ResNet101V2",
    "ResNet152",
    "ResNetMini",
    "RetinaNet",
    "Sampler",
    "Segmenter",
    "Selection",
    "Thresholds",
    "Tracker",
    "Translator",
    "ViPDeepLab",
    "ViT",
    "create",
    "dcgan_discriminator",
    "dcgan_generator",
    "from_pretrained",
    "list_models",
    "list_networks",
    "list_pretrained",
    "patch_discriminator",
    "register",
    "register_network",
    "residual_discriminator",
    "residual_generator",
    "resnet_generator",
    "unet_generator",
]
