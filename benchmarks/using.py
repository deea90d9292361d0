"""What batching gains in `predict`, and memory over a long video and under many clients."""

import contextlib
import io
import logging
import socket
import tempfile
import threading
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import zoo
from benchmarks.timing import alternate, peak_megabytes, report
from zoo.config.command_line import import_tensorflow

_CLIENTS = 20


def batching(model: Any, side: int) -> None:
    images = list(np.random.default_rng(0).integers(0, 256, (96, side, side, 3), np.uint8))
    contenders = {
        "one by one": lambda: [model.predict(each) for each in images],
        "as a list": lambda: model.predict(images),
    }
    alternate(contenders, 1)
    print(f"\nResNet-18 on {len(images)} images of {side} px")
    report(alternate(contenders, 5), "as a list")


def video(model: Any, frame: np.ndarray, folder: Path) -> None:
    from zoo.serving.video import video_files

    for length in 200, 2000:
        with video_files.writing(path := folder / f"{length}.mp4", Fraction(25)) as append:
            for shift in range(length):
                append(np.roll(frame, shift, axis=1))
        model.save_predictions(path, folder / "out")
        print(f"After a video of {length} frames: {peak_megabytes():.0f} MB at the peak")


@contextlib.contextmanager
def served(model: Any) -> Iterator[Callable[[bytes], bytes]]:
    """Serves the model on loopback, and yields a function that posts an image file to it."""
    import uvicorn

    from zoo.web.app import create_app

    server = uvicorn.Server(uvicorn.Config(create_app(model, "model"), log_level=logging.ERROR))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/predict"
        client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            yield lambda body: client.open(address, body).read()
        finally:
            server.should_exit = True
            thread.join()


def serving(model: Any, frame: np.ndarray) -> None:
    Image.fromarray(frame).save(body := io.BytesIO(), "JPEG")
    with served(model) as post, ThreadPoolExecutor(_CLIENTS) as pool:
        for count in 200, 2000:
            list(pool.map(lambda _: post(body.getvalue()), range(count)))
            print(f"After {count} requests: {peak_megabytes():.0f} MB at the peak")


def main() -> None:
    import_tensorflow(verbose=False)
    from zoo import models
    from zoo.data.demo.scenes import Scene

    def loaded(model: Any, **options: Any) -> Any:
        model.save(folder / "model.keras")
        return zoo.load(folder / "model.keras", **options)

    with tempfile.TemporaryDirectory() as name:
        folder, frame = Path(name), Scene(0, 240, 320).frame().image
        small = models.RetinaNet(3, models.ResNetMini(), filters=16, depth=1, image_size=64)
        detector = loaded(small, settings={"data.max_objects": 20}, threshold=0)
        video(detector, frame, folder)
        serving(detector, frame)
        for side in 32, 96, 224:
            batching(loaded(models.Classifier(10, models.ResNet18(), image_size=side)), side)


if __name__ == "__main__":
    main()
