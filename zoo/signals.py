"""Replaces the process's signal handlers for a while."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterable, Iterator

__all__: list[str] = []

STOP_SIGNALS = signal.SIGINT, signal.SIGTERM


@contextlib.contextmanager
def handling(
    numbers: Iterable[int], handler: Callable[[int], None], *, once: bool = False
) -> Iterator[None]:
    """Has those signals call `handler` with their number. It does nothing off the main thread.

    Args:
        once: After the first signal, the earlier handlers apply again.
    """
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.getsignal(number) for number in numbers if is_main}

    def restore() -> None:
        for number, previous in earlier.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)

    def on_signal(number: int, _: object) -> None:
        if once:
            restore()
        handler(number)

    for number in earlier:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        restore()
