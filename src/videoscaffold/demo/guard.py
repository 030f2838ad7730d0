"""Refuses requests that name an address. Gradio would fetch one that comes in place of an uploaded file."""

import json
import re
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 100_000  # the body is held in memory, and the longest question fits many times
FORM_ROUTES = ("/gradio_api/upload", "/login")
_OTHER_WAYS_IN = re.compile(r"https?:|/proxy=|/process_recording", re.IGNORECASE)


def _refuse_address(value: dict[str, Any]) -> dict[str, Any]:
    if "://" in str(value.get("path", "")):
        raise ValueError("Upload the video. Addresses are not opened.")
    return value


class UploadsOnly:
    """ASGI middleware. Gradio itself refuses local paths that are not uploads."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if _OTHER_WAYS_IN.search(scope["path"]):
            return await PlainTextResponse("Addresses are not opened.", 403)(scope, receive, send)
        if scope["method"] != "POST" or scope["path"].rstrip("/").endswith(FORM_ROUTES):
            return await self.app(scope, receive, send)
        body = b""
        async for chunk in Request(scope, receive).stream():
            if len(body := body + chunk) > MAX_BODY_BYTES:
                return await PlainTextResponse("The request is too long.", 413)(scope, receive, send)
        try:
            json.loads(body or b"{}", object_hook=_refuse_address)
        except (RecursionError, ValueError) as error:
            return await PlainTextResponse(str(error), 403)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        await self.app(scope, again, send)
