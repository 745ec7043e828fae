"""Keeps open pages from slowing a run: every look inside the store makes a live run hand the file over."""

import asyncio
import time
from collections.abc import Callable

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from autoctx.core.hashing import digest

FRESH_SECONDS = 15
"""A run that is killed writes nothing, so a tag has to lapse for that to show."""
REST, LONGEST_REST = 9, 20.0
"""After a poll, the next waits this many times as long as that one took, up to so many seconds."""
PATIENCE = 3.0
"""The seconds that a poll may wait for its turn. A longer wait would hold up the server's shutdown."""


class Polling:
    """A poll is a GET with If-None-Match. Any other request is answered at once."""

    def __init__(self, footprint: Callable[[], object]) -> None:
        self._footprint, self._turn, self._rested = footprint, asyncio.Lock(), 0.0

    async def __call__(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        if request.method != "GET" or not request.url.path.startswith("/api/"):
            return await answer(request)
        known = request.headers.get("if-none-match")
        if known is None:
            return await self._tagged(request, answer)
        if known == self._tag():
            return Response(status_code=304, headers={"ETag": known})
        latest = time.monotonic() + PATIENCE
        async with self._turn:
            if self._rested > latest:
                error = "Polls are resting, so that live runs are not slowed. Ask again in a second."
                return JSONResponse({"error": error}, 429, {"Retry-After": "1"})
            await asyncio.sleep(self._rested - time.monotonic())
            began = time.monotonic()
            response = await self._tagged(request, answer)
            self._rested = time.monotonic() + min(REST * (time.monotonic() - began), LONGEST_REST)
        return response

    def _tag(self) -> str:
        return f'W/"{digest(self._footprint(), int(time.time() / FRESH_SECONDS))}"'

    async def _tagged(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        tag = self._tag()  # first, so that a write during the read is not missed
        response = await answer(request)
        if response.status_code == 200:
            response.headers["ETag"] = tag
        return response
