"""Times contenders in turn, so that a machine's slow spells fall on all of them alike."""

import resource
import statistics
import time
from collections.abc import Callable, Mapping


def alternate(
    contenders: Mapping[str, Callable[[], object]], rounds: int
) -> dict[str, list[float]]:
    """The seconds of each call. Every other round runs in reverse order."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            began = time.perf_counter()
            contenders[name]()
            seconds[name].append(time.perf_counter() - began)
    return seconds


def report(seconds: Mapping[str, list[float]], reference: str) -> None:
    """Prints medians and ranges, and the median of each round's ratio to `reference`."""
    print(f"{'':<16}{'median s':>10}{'min':>8}{'max':>8}   time / {reference}")
    for name, times in seconds.items():
        ratios = [own / other for own, other in zip(times, seconds[reference], strict=True)]
        print(
            f"{name:<16}{statistics.median(times):>10.4f}{min(times):>8.4f}{max(times):>8.4f}"
            f"   {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        )


def peak_megabytes() -> float:
    """The most that this process has held in memory. It is for Linux, which counts in KiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
