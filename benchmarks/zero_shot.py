"""`siglip2_base` on CIFAR-10's images 51 to 100 of each class, beside transformers if installed."""

import argparse
import importlib.util
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

import zoo
from benchmarks import few_label_data
from zoo.hub.catalogue import PRETRAINED

_RECORD = PRETRAINED["siglip2_base"]


def _ours(paths: list[Path], names: list[str]) -> tuple[np.ndarray, float]:
    """Returns the probabilities, `[N, classes]`, and the seconds for each image."""
    model, began = zoo.load(_RECORD.name, class_names=names), time.monotonic()
    probabilities = np.array([result["probabilities"] for result in model.predict(paths)])
    return probabilities, (time.monotonic() - began) / len(paths)


def _transformers(paths: list[Path], names: list[str]) -> tuple[np.ndarray, float]:
    import torch
    import transformers

    torch.set_grad_enabled(False)
    repository, revision = _RECORD.source.repository, _RECORD.source.revision
    model = transformers.AutoModel.from_pretrained(repository, revision=revision)
    process = transformers.AutoProcessor.from_pretrained(repository, revision=revision)
    texts = [f"a photo of a {name}." for name in names]
    tokens = process(text=texts, padding="max_length", max_length=64, return_tensors="pt")
    words = torch.nn.functional.normalize(model.text_model(**tokens).pooler_output)
    rows, began = [], time.monotonic()
    for first in range(0, len(paths), 5):
        pixels = process(
            images=list(map(Image.open, paths[first : first + 5])), return_tensors="pt"
        )
        images = torch.nn.functional.normalize(model.vision_model(**pixels).pooler_output)
        rows.append((model.logit_scale.exp() * images @ words.T).softmax(-1).numpy())
    return np.concatenate(rows), (time.monotonic() - began) / len(paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="cifar10_test.tar.gz")
    sides = {"Zoo": _ours}
    sides |= {"transformers": _transformers} if importlib.util.find_spec("transformers") else {}
    with tempfile.TemporaryDirectory() as scratch:
        few_label_data.cifar(parser.parse_args().archive, Path(scratch), labelled=0, unlabelled=0)
        paths = sorted(Path(scratch).glob("data/val/*/*"))
        names, truth = np.unique([path.parent.name for path in paths], return_inverse=True)
        answers = []
        for side, classify in sides.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                probabilities, seconds = pool.submit(classify, paths, names.tolist()).result()
            answers.append(probabilities)
            accuracy = np.mean(probabilities.argmax(axis=1) == truth)
            print(f"{side}: {accuracy:.1%} of {len(paths)}, {seconds:.2f} s an image", flush=True)
    if len(answers) > 1:
        print(f"The probabilities differ by up to {np.abs(answers[0] - answers[1]).max():.1e}")


if __name__ == "__main__":
    main()
