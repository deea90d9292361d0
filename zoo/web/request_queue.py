"""The queue in front of the model."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import Request
from fastapi.responses import JSONResponse

from zoo.web import uploads
from zoo.web.errors import RefusedError

MOST_WAITING = 32

Work = Callable[[bytes], dict[str, Any]]


class RequestQueue:
    """Works on one request at a time: the model uses all cores, and a decoded image is large.

    Attributes:
        length: Counts the requests that are being read, waiting or worked on.
    """

    def __init__(self) -> None:
        self.length = 0
        self._thread = ThreadPoolExecutor(1)

    async def respond(self, request: Request, work: Work) -> JSONResponse:
        """Calls `work` with the request's body in its turn, unless the client has left by then."""
        uploads.check_headers(request)
        if self.length >= MOST_WAITING:
            raise RefusedError(503, f"The queue is full, with {self.length} requests. Try again.")
        self.length += 1
        try:
            async with uploads.received(request) as body:
                return await self._run(request, lambda: JSONResponse(work(body.read())))
        except asyncio.CancelledError:  # By the shutdown, or else no client is left to read this.
            raise RefusedError(503, "The server is stopping. Try again.") from None
        finally:
            self.length -= 1

    def close(self) -> None:
        """Drops what waits, and does not wait for the work under way."""
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _run(self, request: Request, job: Callable[[], JSONResponse]) -> JSONResponse:
        async def cancel_on_disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            future.cancel()  # Work that has begun goes on, and keeps its place.

        future = self._thread.submit(job)
        watcher = asyncio.create_task(cancel_on_disconnect())
        try:
            return await asyncio.wrap_future(future)
        finally:
            watcher.cancel()
