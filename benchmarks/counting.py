"""How many tracks a trained detector counts in slow pans over its validation photos.

Each pan is a video of 60 frames, whose window has 70% of the photo's sides and moves from corner to
corner. An object counts as shown if half of its box is in the window for at least 3 frames.
"""

import argparse
import collections
import tempfile
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

import zoo
from zoo.config.command_line import import_tensorflow

_FRAMES, _WINDOW = 60, 0.7


def pan(sample: dict[str, np.ndarray], path: Path) -> np.ndarray:
    """Writes the video, and returns the classes of the objects that it shows."""
    from zoo.serving.video import video_files

    image, boxes = sample["image"], sample["boxes"]
    whole = np.array(image.shape[1::-1])
    sides, frames_in_view = (_WINDOW * whole).astype(int) // 2 * 2, np.zeros(len(boxes))
    with video_files.writing(path, Fraction(25)) as append:
        for start in np.linspace(0, whole - sides, _FRAMES).astype(int):
            end = start + sides
            append(image[start[1] : end[1], start[0] : end[0]])
            inside = (np.minimum(boxes[:, 2:], end) - np.maximum(boxes[:, :2], start)).clip(0)
            frames_in_view += inside.prod(1) >= (boxes[:, 2:] - boxes[:, :2]).prod(1) / 2
    return sample["classes"][frames_in_view >= 3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--photos", type=int, default=20)
    arguments = parser.parse_args()
    import_tensorflow(verbose=False)
    from zoo import serving, tasks

    model: Any = zoo.load(arguments.run)
    # The objects keep the size that they have in the whole photo.
    size = round(_WINDOW * max(model.config.data.image_size))
    model = zoo.load(arguments.run, settings={"data.image_size": size})
    records = tasks.find("detection").open_dataset(model.config, train=False).val
    totals = collections.Counter[str]()
    for record in records[:: max(len(records) // arguments.photos, 1)][: arguments.photos]:
        with tempfile.TemporaryDirectory() as folder:
            shown = pan(record.read(), path := Path(folder, "pan.mp4"))
            counter = serving.TrackCounter()
            for result in model.predict(path):
                counter.update(result)
        true = collections.Counter(model.class_names[label] for label in shown)
        print(f"{record.name[:24]:<26}objects {dict(true)}, tracks {dict(counter.tracks)}")
        totals.update(objects=true.total(), tracks=counter.tracks.total())
        totals.update(extra=(counter.tracks - true).total(), missed=(true - counter.tracks).total())
    print(dict(totals))


if __name__ == "__main__":
    main()
