"""The routes of `zoo serve`."""

import contextlib
from collections.abc import AsyncIterator
from importlib import resources
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

import zoo
from zoo.errors import UserError
from zoo.runs import TrainedModel
from zoo.web import uploads
from zoo.web.access import AccessPolicy
from zoo.web.errors import RefusedError
from zoo.web.inference import InferenceWorker
from zoo.web.options import Options
from zoo.web.request_queue import RequestQueue

_PAGE_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/camera.js": ("camera.js", "text/javascript"),
}
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:"}
_BODY = {
    "requestBody": {"content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The body is no image, or an option does not suit the model"},
    403: {"description": "The Host or the Origin is not this server's"},
    408: {"description": "The body did not arrive in time"},
    413: {"description": "The body has too many bytes, or the image too many pixels"},
    415: {"description": "The body is a form"},
    503: {"description": "The queue is full, or the server is stopping"},
}


def create_app(model: TrainedModel, name: str, policy: AccessPolicy | None = None) -> FastAPI:
    """Warms the model up, and returns the app. By default, it is for a server on loopback."""
    worker, queue = InferenceWorker(model), RequestQueue()
    worker.warm_up()

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with contextlib.closing(queue):
            yield

    # FastAPI's pages for the description load their scripts from elsewhere.
    app = FastAPI(
        title="zoo serve", version=zoo.__version__, docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.add_middleware(_guarded, policy or AccessPolicy())
    app.exception_handler(UserError)(_refusal)
    for path in _PAGE_FILES:
        app.add_route(path, _page_file, include_in_schema=False)

    metadata = {
        "status": "ok",
        "model": name,
        "task": model.task,
        "class_names": model.class_names,
        "threshold": model.threshold,
        "class_thresholds": model.class_thresholds,
        "options": sorted(worker.options),
        "has_masks": getattr(model.model, "predicts_instance_masks", False),
        "max_bytes": uploads.MOST_BYTES,
        "max_pixels": uploads.MOST_PIXELS,
    }

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Describes the model. It responds also while the model is busy."""
        return metadata | {"waiting": queue.length}

    @app.post(
        "/predict",
        response_description="height, width, names, and the task's boxes, scores, classes or masks",
        responses=_REFUSALS,
        openapi_extra=_BODY,
    )
    async def predict(request: Request, options: Annotated[Options, Query()]) -> JSONResponse:
        """Predicts the image file that is the body. Coordinates are in its upright pixels."""
        worker.check(options)
        return await queue.respond(request, lambda body: worker.predict(body, options))

    @app.post(
        "/preview",
        response_description="height, width, and preview: a JPEG as a data: address",
        responses=_REFUSALS,
        openapi_extra=_BODY,
    )
    async def preview(request: Request) -> JSONResponse:
        """Shows the image file that is the body as the model gets it, and runs no model."""
        return await queue.respond(request, worker.preview)

    return app


def _guarded(app: ASGIApp, policy: AccessPolicy) -> ASGIApp:
    """Applies the policy to every request, before any route sees it."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        respond = app
        if scope["type"] == "http":
            request = Request(scope, receive)
            try:
                policy.check(request.headers)
            except RefusedError as error:
                respond = await _refusal(request, error)
        await respond(scope, receive, send)

    return guarded


async def _refusal(request: Request, error: UserError) -> JSONResponse:
    await uploads.discard_body(request)
    status = error.status if isinstance(error, RefusedError) else 400
    headers = {"Retry-After": "1"} if status == 503 else None
    return JSONResponse({"detail": str(error)}, status, headers)


async def _page_file(request: Request) -> Response:
    name, media_type = _PAGE_FILES[request.scope["path"]]
    content = (resources.files("zoo.web") / name).read_bytes()
    return Response(content, headers=_PAGE_HEADERS, media_type=media_type)
