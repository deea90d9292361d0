"""The peak memory of predicting a 6000x4000 image in tiles, with DeepLabV3 ResNet-50."""

import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import peak_megabytes
from zoo.config.command_line import import_tensorflow


def main() -> None:
    import_tensorflow(verbose=False)
    from zoo import models, serving
    from zoo.ops.image.tiles import Tiling

    model = models.DeepLabV3(21, models.ResNet50(output_stride=16), image_size=384)
    predictor = serving.SegmentationPredictor(model, tiling=Tiling((1024, 1024)))
    with tempfile.TemporaryDirectory() as folder:
        noise = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
        Image.fromarray(noise).resize((6000, 4000)).save(path := Path(folder, "large.jpg"))
        began = time.perf_counter()
        serving.predict_files(predictor, path, Path(folder, "out"))
    print(f"{time.perf_counter() - began:.0f} s, and {peak_megabytes():.0f} MB at the peak")


if __name__ == "__main__":
    main()
