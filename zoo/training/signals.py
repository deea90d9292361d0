"""Lets the first SIGINT or SIGTERM wait for a safe moment, and the second end the process."""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator

from zoo.signals import STOP_SIGNALS, handling

_NOTICE = b"\nStopping after this step. A second signal stops at once.\n"


class Signals:
    """`received` is the number of the first signal, or 0."""

    def __init__(self) -> None:
        self.received = 0

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """Notes signals in a thread, since Python runs no handler during a TensorFlow step."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        listener, speaker = socket.socketpair()
        speaker.setblocking(False)
        watcher = threading.Thread(target=self._watch, args=(listener,), daemon=True)
        watcher.start()
        wakeup = signal.set_wakeup_fd(speaker.fileno())
        try:
            with handling(STOP_SIGNALS, lambda _: None):
                yield
        finally:
            signal.set_wakeup_fd(wakeup)
            speaker.close()
            watcher.join()
            listener.close()

    def _watch(self, listener: socket.socket) -> None:
        while heard := listener.recv(1):
            if heard[0] in STOP_SIGNALS:
                if self.received:
                    os._exit(128 + heard[0])
                self.received = heard[0]
                with contextlib.suppress(OSError):  # Ctrl-C has ended the pipe's reader too.
                    os.write(2, _NOTICE)
