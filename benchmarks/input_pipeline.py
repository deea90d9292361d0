"""320 augmented images from VOC's files, by the recipe's pipeline and a torchvision `DataLoader`.

Both decode the JPEG and the mask, zoom the short side to 256..1024, crop or pad to 512x512, flip,
and make float32 batches of 8, on all cores.
"""

import collections
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.contenders import Step, compare

_SIDE, _BATCH, _BATCHES = 512, 8, 40


def zoo_batches(data_dir: str) -> Step:
    from zoo.config.command_line import import_tensorflow

    import_tensorflow(verbose=False)
    import tensorflow as tf

    from recipes import segmentation_voc as recipe
    from zoo import data

    flags = [f"--data_dir={data_dir}", f"--image_size={_SIDE}", f"--batch_size={_BATCH}"]
    config = recipe.command_line.parse([*flags, "--set=augment.scales=[0.5, 2]"])
    dataset, context = data.open_dataset(config.data), tf.distribute.InputContext()
    no_model: Any = None
    return _taking(iter(recipe.training_batches(dataset, no_model, config, 0, context)))


def torchvision_batches(data_dir: str) -> Step:
    import torch
    from PIL import Image
    from torchvision import io, tv_tensors
    from torchvision.transforms import v2

    root = next(Path(data_dir).glob("**/JPEGImages")).parent
    names = (root / "ImageSets/Segmentation/train.txt").read_text().split()
    fill = {tv_tensors.Image: 114, tv_tensors.Mask: 255}
    augment = v2.Compose(
        [
            v2.RandomResize(_SIDE // 2, 2 * _SIDE, antialias=False),
            v2.RandomCrop(_SIDE, pad_if_needed=True, fill=fill),
            v2.RandomHorizontalFlip(),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}),
        ]
    )

    class Samples(torch.utils.data.Dataset):
        def __getitem__(self, index: int) -> Any:
            image = io.decode_image(root / f"JPEGImages/{names[index]}.jpg", "RGB")
            mask = Image.open(root / f"SegmentationClass/{names[index]}.png")
            return augment(tv_tensors.Image(image), tv_tensors.Mask(mask))

    order = itertools.cycle(range(len(names)))
    loader = torch.utils.data.DataLoader(
        Samples(), _BATCH, sampler=order, num_workers=os.cpu_count()
    )
    return _taking(iter(loader))


def _taking(batches: Iterator[Any]) -> Step:
    return lambda: collections.deque(itertools.islice(batches, _BATCHES), maxlen=0)


if __name__ == "__main__":
    contenders = {"zoo": zoo_batches, "torchvision": torchvision_batches}
    compare("benchmarks.input_pipeline", {"VOC": contenders}, "data_dir")
