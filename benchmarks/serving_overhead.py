"""What `predict`, `zoo predict` and `zoo serve` take for a frame, beside the run's ONNX file.

All use every core, and take turns on 20 frames of 480x640. The frames are cut from the photo that
you name, so that the model finds objects in them.
"""

import argparse
import io
import itertools
import logging
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import zoo
from benchmarks import timing
from benchmarks.using import served
from zoo.config.command_line import import_tensorflow

_FRAMES = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("photo")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    import_tensorflow(verbose=False)
    from zoo.serving.export import onnx
    from zoo.serving.video import video_files

    model = zoo.load(arguments.run)
    picture = ImageOps.fit(Image.open(arguments.photo).convert("RGB"), (640, 480))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=90)
    frames = [np.roll(np.asarray(picture), shift, axis=1) for shift in range(_FRAMES)]
    with tempfile.TemporaryDirectory() as folder, served(model) as post:
        exported = onnx.load(model.export("onnx", output_dir=folder).parent)
        with video_files.writing(video := Path(folder, "clip.mp4"), Fraction(25)) as append:
            for frame in frames:
                append(frame)
        outputs = (Path(folder, str(number)) for number in itertools.count())
        contenders = {
            "ONNX": lambda: [exported({"inputs": frame[None]}) for frame in frames],
            "predict": lambda: [model.predict(frame) for frame in frames],
            "predict, video": lambda: list(model.predict(video)),
            "zoo predict": lambda: model.save_predictions(video, next(outputs)),
            "zoo serve": lambda: [post(jpeg.getvalue()) for _ in frames],
        }
        logging.disable(logging.INFO)
        timing.alternate(contenders, 1)
        seconds = timing.alternate(contenders, arguments.rounds)
    timing.report({k: [each / _FRAMES for each in v] for k, v in seconds.items()}, "ONNX")


if __name__ == "__main__":
    main()
