"""Runs every benchmark that needs no trained model, each in a process of its own."""

import argparse
import subprocess
import sys

_WITHOUT_DATA = (
    *("segmentation_step", "detection_step", "gan_step", "engine_overhead", "inference"),
    *("evaluation_cost", "panoptic_quality", "start_up", "model_sizes", "pretrained"),
    *("memory_over_epochs", "grouping_memory", "data_scaling", "tiling_memory", "using"),
    *("panoptic_step", "scale", "large_jobs", "accelerator", "transformers_inference"),
    *("realtime_step", "latency", "score_and_latency"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voc", help="a folder of Pascal VOC, for the input pipeline")
    voc = parser.parse_args().voc
    commands = [[name] for name in _WITHOUT_DATA]
    if voc:
        commands.append(["input_pipeline", f"--data_dir={voc}"])
    for name, *flags in commands:
        print(f"\n# {name}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *flags], check=True)
    if not voc:
        print("\n# input_pipeline was not run: it needs --voc.")


if __name__ == "__main__":
    main()
