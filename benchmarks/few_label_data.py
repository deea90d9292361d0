"""Lays real data sets out as a user with few labels has them: `data`, and `photos` without labels.

Each function takes the data set's own folder, a new folder, and a function that picks the training
images that keep their labels.
"""

import shutil
import tarfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np

Pick = Callable[[list[Path]], Collection[Path]]


def at_random(count: int, seed: int = 0) -> Pick:
    """Picks `count` images. With one seed, a smaller pick is a part of each larger one."""
    return lambda paths: [paths[i] for i in np.random.default_rng(seed).permutation(len(paths))][
        :count
    ]


def yolo(source: Path, root: Path, pick: Pick) -> None:
    """Lays out a Roboflow export, such as `aquarium`."""
    images = sorted((source / "train" / "images").iterdir())
    labelled = _divide(images, pick, root)
    _copy(labelled, root / "data/train/images")
    _copy(
        (source / f"train/labels/{path.stem}.txt" for path in labelled), root / "data/train/labels"
    )
    shutil.copytree(source / "valid", root / "data/valid", copy_function=shutil.copyfile)
    _copy([source / "data.yaml"], root / "data")


def voc(source: Path, root: Path, pick: Pick) -> None:
    """Lays out Pascal VOC or BCCD. Only the listed images' labels are copied."""
    source = next(source.rglob("ImageSets")).parent
    lists = next((source / "ImageSets").iterdir())
    train, val = (
        [source / f"JPEGImages/{name}.jpg" for name in (lists / file).read_text().split()]
        for file in ("train.txt", "val.txt")
    )
    labelled = _divide(train, pick, root)
    (own := root / "data/ImageSets" / lists.name).mkdir(parents=True)
    for file, images in ("train.txt", labelled), ("val.txt", val):
        (own / file).write_text("\n".join(path.stem for path in images))
    for part, suffix in ("JPEGImages", "jpg"), ("Annotations", "xml"), ("SegmentationClass", "png"):
        if (source / part).is_dir():
            files = (source / part / f"{path.stem}.{suffix}" for path in labelled + val)
            _copy(files, root / "data" / part)


def cifar(archive: Path, root: Path, labelled: int, unlabelled: int) -> None:
    """Takes the first images of each class by name to train, and 51 to 100 to validate."""
    with tarfile.open(archive) as packed:
        packed.extractall(everything := root / "everything", filter="data")
    for folder in {path.parent for path in everything.rglob("*.jpg")}:
        images = sorted(folder.iterdir())
        others = images[:50] + images[100:]
        _copy(images[50:100], root / "data/val" / folder.name)
        _copy(others[:labelled], root / "data/train" / folder.name)
        (root / "photos").mkdir(exist_ok=True)
        for path in others[labelled : labelled + unlabelled]:
            shutil.copyfile(path, root / "photos" / f"{path.stem}_{folder.name}.jpg")
    shutil.rmtree(everything)


def _divide(images: list[Path], pick: Pick, root: Path) -> list[Path]:
    """Copies the images that are not picked into `photos`, and returns the others."""
    labelled = sorted(pick(images))
    _copy(set(images) - set(labelled), root / "photos")
    return labelled


def _copy(paths: Iterable[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        shutil.copyfile(path, folder / path.name)
