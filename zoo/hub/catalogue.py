"""The published checkpoints. A new one needs a record here, and a converter in `converters`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

from zoo.hub import class_names, published_sizes
from zoo.hub.class_names import NamedClass
from zoo.hub.download import HubFile
from zoo.hub.published_sizes import Sizes
from zoo.registry import Registry

NOT_RUN = "published weights not run"


@dataclasses.dataclass(frozen=True)
class Pretrained:
    """One checkpoint.

    Attributes:
        model: The registered class that holds it, and `task` the recipe that trains that.
        backbone: The class of the backbone in it, whose tensors' names begin with `prefix`.
        classes: Lists its classes, each with its row among the `head_rows` of the published head.
        config: The model's arguments and preprocessing, as a `.keras` file describes them.
        own_labels: Further arguments, which hold only for its own classes.
        read_sizes: Reads the remaining arguments from the checkpoint's own `config.json`.
        tuning: Further arguments for that model or its `relatives`, to start on other classes.
        other_tasks: By task, which of those models starts from this checkpoint.
        scoring: The dotted settings in which evaluation differs from prediction.
        prompt: If it takes its classes from words, the sentence that each name is put into.
        published: The score that its authors give, and `measured` that of our model.
    """

    name: str
    summary: str
    source: HubFile
    licence: str
    model: str
    published: str
    measured: str
    task: str | None = None
    backbone: str | None = None
    prefix: str = ""
    classes: Callable[[], list[NamedClass]] = list
    head_rows: int = 0
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    own_labels: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    read_sizes: Callable[[Mapping[str, Any]], Sizes] | None = None
    tuning: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    relatives: tuple[str, ...] = ()
    other_tasks: Mapping[str, str] = dataclasses.field(default_factory=dict)
    scoring: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    prompt: str | None = None

    def sizes(self) -> Sizes:
        """Returns the backbone's and the model's arguments. It may download a small file."""
        if self.read_sizes is None:
            return Sizes({}, {})
        return published_sizes.read(self.source, self.read_sizes)


_COCO_IDS = {"category_ids": [named.row for named in class_names.coco()]}
_EOMTS = {"segmentation": "EoMT", "detection": "InstanceEoMT", "panoptic": "PanopticEoMT"}
_CONFIDENT_OBJECTS = {"selection": {"score_threshold": 0.5}}
_ALL_OBJECTS = {"inference.score_threshold": 0}


def _rfdetr(size: str, side: int, ap: float | None) -> Pretrained:
    has_masks = size.startswith("seg")
    return Pretrained(
        f"rfdetr_{size}_coco",
        f"{'Masks' if has_masks else 'Boxes'} of COCO's 80 classes",
        HubFile(f"Roboflow/rf-detr-{size.replace('_', '-')}", "main"),
        licence="Apache-2.0",
        model="RFDETRSeg" if has_masks else "RFDETR",
        published=f"{ap} {'mask ' * has_masks}AP on COCO 2017 val" if ap else "none",
        measured=NOT_RUN,
        task="detection",
        backbone="ViT",
        prefix="backbone.0.encoder.encoder.",
        classes=class_names.coco,
        head_rows=91,
        config={
            "image_size": (side, side),
            "stretch": True,
            "spare_logits": 11,
            "inference": _CONFIDENT_OBJECTS,
        },
        own_labels=_COCO_IDS,
        read_sizes=published_sizes.rfdetr_with_masks if has_masks else published_sizes.rfdetr,
        relatives=("RFDETRSeg",),
        scoring=_ALL_OBJECTS,
    )


def _eomt(data: str, size: str, side: int, score: float, suffix: str = "") -> Pretrained:
    source = HubFile(f"tue-mps/{data}_eomt_{size}_{side}{suffix}", "main")
    config: dict[str, Any] = {"image_size": (side, side), "square": True}
    fields: dict[str, Any]
    if data == "coco_panoptic":
        named, published = class_names.coco_panoptic(), "PQ on COCO 2017 val"
        summary, count = "Segments of COCO's 80 things and 53 kinds of stuff", len(named)
        labels = {"category_ids": [entry.row for entry in named], "things": list(range(80))}
        fields = {"model": "PanopticEoMT", "task": "panoptic", "own_labels": labels}
        fields["classes"] = functools.partial(class_names.in_order, named)
    elif data == "coco_instance":
        summary, count, published = "Masks of COCO's 80 classes", 80, "mask AP on COCO 2017 val"
        fields = {"model": "InstanceEoMT", "task": "detection", "own_labels": _COCO_IDS}
        fields["classes"] = functools.partial(class_names.in_order, class_names.coco())
        fields["scoring"], config["inference"] = _ALL_OBJECTS, _CONFIDENT_OBJECTS
    else:
        title, count = ("ADE20K", 150) if data == "ade20k_semantic" else ("Cityscapes", 19)
        summary, published = f"The {count} classes of {title}, by pixel", f"mIoU on {title} val"
        fields = {"model": "EoMT", "task": "segmentation"}
        fields["classes"] = functools.partial(published_sizes.read, source, published_sizes.classes)
    return Pretrained(
        f"eomt_{size}{side}_{data.removesuffix('_semantic')}",
        summary,
        source,
        licence="MIT",
        published=f"{score} {published}",
        measured=NOT_RUN,
        backbone="ViT",
        head_rows=count + 1,
        config=config,
        read_sizes=published_sizes.eomt,
        tuning={"spare_logits": count},
        relatives=tuple(_EOMTS.values()),
        other_tasks=_EOMTS,
        **fields,
    )


RESNET18 = HubFile("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
RESNET50 = HubFile("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef")
_IMAGENET: dict[str, Any] = {
    "licence": "Apache-2.0",
    "model": "Classifier",
    "task": "classification",
    "classes": class_names.imagenet,
    "head_rows": 1000,
    "config": {"image_size": (224, 224), "inference": {"selection": {"crop_fraction": 224 / 235}}},
}

_RECORDS = [
    Pretrained(
        "detr_resnet50_coco",
        "Boxes of COCO's 80 classes",
        HubFile("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"),
        licence="Apache-2.0",
        model="DETR",
        published="42.0 AP on COCO 2017 val",
        measured="46.6 AP on 50 of those images",
        task="detection",
        backbone="ResNet50",
        prefix="model.backbone.conv_encoder.model.",
        classes=class_names.coco,
        head_rows=92,
        own_labels=_COCO_IDS,
        config={"image_size": (800, 800), "spare_logits": 11, "inference": _CONFIDENT_OBJECTS},
        tuning={"spare_logits": 91},
        relatives=("MaskDETR",),
        scoring=_ALL_OBJECTS,
    ),
    Pretrained(
        "sam_vit_base",
        "The mask of any object, from a box or points",
        HubFile("facebook/sam-vit-base", "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f"),
        licence="Apache-2.0",
        model="SAM",
        published="none",
        measured="0.88 mean IoU on 20 images of VOC 2007",
    ),
    Pretrained(
        "resnet18_imagenet",
        "ImageNet's 1,000 classes",
        RESNET18,
        published="71.5% top-1 on ImageNet",
        measured="not run on ImageNet",
        backbone="ResNet18",
        **_IMAGENET,
    ),
    Pretrained(
        "resnet50_imagenet",
        "ImageNet's 1,000 classes",
        RESNET50,
        published="80.4% top-1 on ImageNet",
        measured="not run on ImageNet",
        backbone="ResNet50",
        **_IMAGENET,
    ),
    Pretrained(
        "siglip2_base",
        "Any classes that --class_names gives in words",
        HubFile("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"),
        licence="Apache-2.0",
        model="Classifier",
        published="78.2% top-1 on ImageNet",
        measured="79.0% on 500 images of CIFAR-10",
        task="classification",
        read_sizes=published_sizes.siglip,
        prompt="a photo of a {}.",
    ),
    _rfdetr("nano", 384, 48.4),
    _rfdetr("small", 512, 53.0),
    _rfdetr("medium", 576, 54.7),
    _rfdetr("large", 704, 56.5),
    _rfdetr("base", 560, None),
    _rfdetr("seg_nano", 312, 40.3),
    _rfdetr("seg_small", 384, 43.1),
    _rfdetr("seg_medium", 432, 45.3),
    _rfdetr("seg_large", 504, 47.1),
    _eomt("coco_panoptic", "small", 640, 46.7, "_2x"),
    _eomt("coco_panoptic", "base", 640, 51.6, "_2x"),
    _eomt("coco_panoptic", "large", 640, 56.0),
    _eomt("coco_panoptic", "large", 1280, 58.3),
    _eomt("coco_panoptic", "giant", 640, 57.0),
    _eomt("coco_panoptic", "giant", 1280, 59.2),
    _eomt("coco_instance", "large", 640, 45.2),
    _eomt("coco_instance", "large", 1280, 48.8),
    _eomt("ade20k_semantic", "large", 512, 58.4),
    _eomt("cityscapes_semantic", "large", 1024, 84.2),
]

PRETRAINED: Registry[Pretrained] = Registry("pretrained model")
for _record in _RECORDS:
    PRETRAINED.add(_record.name, _record)


def reads_words(name: object) -> bool:
    """Returns whether that is the name of a checkpoint which takes its classes from words."""
    return bool((record := PRETRAINED.get(str(name))) and record.prompt)
