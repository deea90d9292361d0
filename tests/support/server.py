"""`zoo serve` on loopback, in a thread of the test's process."""

import base64
import contextlib
import http.client
import io
import json
import socket
import threading
import time

import numpy as np
import uvicorn
from PIL import Image

from tests.support import processes
from zoo.web.app import create_app


@contextlib.contextmanager
def serving(model, policy=None):
    app = create_app(model, "<i>mine", policy)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


class Held:
    """Wraps a model. It notes each call of `predict`, and holds it while `is_free` is clear."""

    def __init__(self, model):
        self._model, self.calls = model, []
        self.is_free, self.is_holding = threading.Event(), threading.Event()
        self.is_free.set()

    def __getattr__(self, name):
        return getattr(self._model, name)

    def predict(self, image, *arguments, **options):
        self.calls.append((image, options))
        if not self.is_free.is_set():
            self.is_holding.set()
            assert self.is_free.wait(processes.PATIENCE)
        return self._model.predict(image, *arguments, **options)


def connect(port):
    return contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120))


def ask(port, path, body=None, headers=()):
    with connect(port) as client:
        client.request("POST" if path.startswith("/pre") else "GET", path, body, dict(headers))
        response = client.getresponse()
        return response.status, json.loads(response.read())


def await_queue(port, length):
    deadline = time.monotonic() + processes.PATIENCE
    while ask(port, "/health")[1]["waiting"] != length:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def pixels_at(data_url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))))
