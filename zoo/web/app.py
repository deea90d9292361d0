"""The routes of `zoo serve`, and the queue in front of the model."""

import asyncio
import contextlib
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.requests import ClientDisconnect

import zoo
from zoo.config.folders import short_name
from zoo.errors import UserError
from zoo.runs import TrainedModel
from zoo.web.inference import InferenceWorker, Options, RefusedError

_log = logging.getLogger(__name__)

MOST_BYTES = 32 * 2**20
MOST_WAITING = 32
_SECONDS_FOR_A_BODY, _SECONDS_TO_DISCARD = 60, 1
_PAGE_POLICY = (
    "default-src 'none'; img-src data: blob:; connect-src 'self'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'"
)
_BODY = {"content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "height, width, names, and the task's boxes, scores, classes or masks"},
    400: {"description": "The body is no image, or an option does not suit the model"},
    408: {"description": "The body did not arrive in time"},
    413: {"description": "The body has too many bytes, or the image too many pixels"},
    415: {"description": "The body is a form"},
    503: {"description": "The queue is full"},
}


def serve(model: TrainedModel, name: str, listener: socket.socket) -> None:
    """Serves the model on a bound socket, until a signal."""
    app = create_app(model, short_name(name))
    host, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(host).is_loopback:
        _log.warning("Whoever can reach %s can use this model: there is no password.", host)
    listener.listen()
    _log.info("Serving %s at http://%s:%d/", name, f"[{host}]" if ":" in host else host, port)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def create_app(model: TrainedModel, name: str) -> FastAPI:
    """Warms the model up, and returns the app with the routes `/`, `/health` and `/predict`."""
    worker, queue = InferenceWorker(model), _Queue()
    worker.warm_up()
    thread = ThreadPoolExecutor(1)  # The model uses all cores, and one image at a time is decoded.

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with thread:
            yield

    # FastAPI's pages for the description load their scripts from elsewhere.
    app = FastAPI(
        title="zoo serve", version=zoo.__version__, docs_url=None, redoc_url=None, lifespan=lifespan
    )

    @app.exception_handler(UserError)
    async def refuse(_: Request, error: UserError) -> JSONResponse:
        status = error.status if isinstance(error, RefusedError) else 400
        headers = {"Retry-After": "1"} if status == 503 else None
        return JSONResponse({"detail": str(error)}, status, headers)

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        content = (resources.files("zoo.web") / "page.html").read_bytes()
        return HTMLResponse(content, headers={"Content-Security-Policy": _PAGE_POLICY})

    metadata = {
        "status": "ok",
        "model": name,
        "task": model.task,
        "class_names": model.class_names,
        "threshold": model.threshold,
        "class_thresholds": model.class_thresholds,
        "options": sorted(worker.options),
    }

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Answers also while the model is busy, and describes it."""
        return metadata | {"waiting": queue.length}

    @app.post("/predict", responses=_RESPONSES, openapi_extra={"requestBody": _BODY})
    async def predict(request: Request, options: Annotated[Options, Query()]) -> JSONResponse:
        """Predicts the image file that is the body. Coordinates are in its upright pixels."""
        with contextlib.ExitStack() as stack:
            try:
                _check_headers(request)
                stack.enter_context(queue.place())  # Before the body, so that memory has a limit.
                body = await _body(request)
            except RefusedError:
                await _discard_body(request)
                raise
            worker.check(body, options)
            return await asyncio.wrap_future(
                thread.submit(lambda: JSONResponse(worker(body, options)))
            )

    return app


class _Queue:
    """Counts the requests that are being read, waiting or answered."""

    length = 0

    @contextlib.contextmanager
    def place(self) -> Iterator[None]:
        if self.length >= MOST_WAITING:
            raise RefusedError(503, f"The queue is full, with {self.length} requests. Try again.")
        self.length += 1
        try:
            yield
        finally:
            self.length -= 1


def _check_headers(request: Request) -> None:
    if request.headers.get("content-type", "").startswith("multipart/"):
        message = "The body is a form. Send the image itself, as curl --data-binary @photo.jpg."
        raise RefusedError(415, message)
    _require_size(int(request.headers.get("content-length", 0)))


async def _body(request: Request) -> bytes:
    content = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            async for chunk in request.stream():
                content += chunk
                _require_size(len(content))
    except (TimeoutError, ClientDisconnect):
        raise RefusedError(408, f"The body did not arrive in {_SECONDS_FOR_A_BODY} s.") from None
    return bytes(content)


async def _discard_body(request: Request) -> None:
    """Reads a refused body for a moment, since a client that is cut off may never read why."""
    if "expect" not in request.headers:  # Such a one waits for leave to send.
        with contextlib.suppress(TimeoutError, ClientDisconnect, RuntimeError):
            async with asyncio.timeout(_SECONDS_TO_DISCARD):
                async for _ in request.stream():
                    pass


def _require_size(count: int) -> None:
    if count > MOST_BYTES:
        raise RefusedError(
            413, f"The body is too large: over {MOST_BYTES // 2**20} MiB. Shrink it."
        )
