"""Times every detector that has a score on BCCD, and plots the manual's table of both.

Each is built from the flags of its scored run, with random weights, and exported to ONNX. They take
turns on a frame of 480x640, which is BCCD's size. With `--plot`, nothing is timed.
"""

import argparse
import itertools
import re
import statistics
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from benchmarks import latency, timing
from zoo.config.command_line import import_tensorflow

_DOCS = Path(__file__).parents[1] / "docs"
_PRESETS = _DOCS.with_name("recipes") / "configs"
_ON_RESNET = "--backbone=ResNet18", "--image_size=240x320"
_DETECTORS = {  # The preset, and the flags beside it.
    "realtime": ("realtime", "--image_size=448"),
    "realtime_large": ("realtime_large", "--image_size=448"),
    "auto": ("few_labels", "--model_name=DenseDetector", "--image_size=574"),
    "RFDETR": ("few_labels", "--model_name=RFDETR"),
    "DETR": ("finetune", "--model_name=DETR"),
    "RetinaNet": ("finetune", "--model_name=RetinaNet", *_ON_RESNET),
    "FasterRCNN": ("finetune", "--model_name=FasterRCNN", *_ON_RESNET),
    "CascadeRCNN": ("finetune", "--model_name=CascadeRCNN", *_ON_RESNET),
}
_ROW = re.compile(r"^\| `(\w+)` \|.*\| ([\d.]+) \| ([\d,]+) \| [\d.]+ \|$", re.M)


def measure(rounds: int) -> None:
    """Prints each detector's milliseconds and megabytes."""
    import_tensorflow(verbose=False)
    from recipes import detection_coco as recipe
    from zoo import tasks

    demo = recipe.command_line.parse([])
    dataset = tasks.of(demo).open_dataset(demo)
    with tempfile.TemporaryDirectory() as folder:
        paths = {}
        for name, (preset, *flags) in _DETECTORS.items():
            file = _PRESETS / f"detection_{preset}.yaml"
            config = recipe.command_line.parse([f"--config={file}", "--dataset=demo", *flags])
            model = recipe.build_model(config, dataset, None)
            paths[name] = latency.exported(model, Path(folder, name))
        runners = {name: latency.runner(path, latency.FRAME) for name, path in paths.items()}
        timing.alternate(runners, 1)
        for name, seconds in timing.alternate(runners, rounds).items():
            megabytes = paths[name].stat().st_size / 1e6
            print(f"{name:<16}{1000 * statistics.median(seconds):>6.0f} ms{megabytes:>8.1f} MB")


def plot() -> None:
    """Draws `docs/score_and_latency.png` from the table in `docs/model_table.md`."""
    table = (_DOCS / "model_table.md").read_text().split("### Score and latency")[1]
    figure = Figure((7, 3.8), dpi=110, layout="constrained")
    axes = figure.subplots()
    rows = _ROW.findall(table.split("\n#")[0])
    points = sorted(((float(ms.replace(",", "")), float(ap)), name) for name, ap, ms in rows)
    # Names go above and below in turn, so that those of close points do not overlap.
    for (point, name), offset in zip(points, itertools.cycle([(0, 6), (0, -13)])):
        axes.scatter(*point, color="C1" if name.startswith("realtime") else "C0")
        axes.annotate(name, point, offset, textcoords="offset points", ha="center", size=9)
    axes.set(xscale="log", xlabel="Milliseconds a frame, on one thread", ylabel="AP on BCCD")
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.set_xticks([10, 20, 50, 100, 200, 500, 1000])
    axes.margins(0.1, 0.15)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(_DOCS / "score_and_latency.png", metadata={"Software": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", action="store_true")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    plot() if arguments.plot else measure(arguments.rounds)
