"""What int8 gains in time and loses in score, for a finished run of segmentation or RetinaNet.

Both LiteRT models see each validation image stretched to the run's image size.
"""

import argparse
import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import timing
from zoo.config.command_line import import_tensorflow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir")
    model_dir = parser.parse_args().model_dir
    import_tensorflow(verbose=False)
    from zoo import data, evaluation, models, runs, serving
    from zoo.serving.export import litert

    run = runs.load(model_dir)
    model: Any = run.model
    dataset, size = data.open_dataset(run.config.data), run.config.data.image_size
    calibration = [record.read()["image"] for record in dataset.train[:100]]
    predictor: Any
    evaluator: Any
    if is_detector := isinstance(model, models.Detector):
        predictor, evaluator = (
            serving.DetectionPredictor(model),
            evaluation.DetectionEvaluator(model),
        )
    else:
        predictor = serving.SegmentationPredictor(model)
        evaluator = evaluation.SegmentationEvaluator(model, dataset.ignore_label)

    calls = {}
    for precision in "int8", "float32":
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "litert")
            options = {"precision": precision, "input_size": size, "images": calibration}
            facts = serving.export_model(predictor, path, "litert", **options)  # type: ignore[arg-type]
            serve = litert.load(path)
        evaluator.reset()
        for record in dataset.val:
            sample = record.read()
            image = np.asarray(Image.fromarray(sample["image"]).resize(size[::-1]))
            calls[precision] = functools.partial(serve, dict.fromkeys(facts["inputs"], image[None]))
            answer = {name: each[0] for name, each in calls[precision]().items()}
            original = sample["image"].shape[:2]
            measured = _boxes(answer, original, facts) if is_detector else _labels(answer, original)
            evaluator.update(record, sample, measured)
        print(f"{precision}: {evaluator.main_score} {evaluator.result()[evaluator.main_score]:.3f}")
    timing.report(timing.alternate(calls, 21), "int8")


def _labels(answer: dict[str, np.ndarray], size: tuple[int, ...]) -> dict[str, Any]:
    labels = Image.fromarray(answer["labels"]).resize((size[1], size[0]), Image.Resampling.NEAREST)
    return {"labels": np.asarray(labels), "loss": 0}


def _boxes(answer: dict[str, np.ndarray], size: tuple[int, ...], facts: Any) -> dict[str, Any]:
    count = answer["num_detections"]
    boxes = answer["original_boxes"] * np.tile(np.divide(size, facts["image_size"]), 2)
    classes = [
        facts["detection_classes"].index(each) for each in answer["detection_classes"][:count]
    ]
    return {
        "boxes": boxes[:, [1, 0, 3, 2]],
        "scores": answer["detection_scores"],
        "classes": np.array(classes, int),
        "count": count,
    }


if __name__ == "__main__":
    main()
