"""Makes every HTTP and TLS connection, in Python: FFmpeg verifies only some, and knows no certificates to trust."""

import select
import socket
import ssl
import string
import threading
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from typing import Any
from urllib.error import URLError
from urllib.parse import quote, unquote_to_bytes, urlsplit
from urllib.request import BaseHandler, HTTPCookieProcessor, HTTPSHandler, Request, build_opener

from .errors import VideoError, describe

TIMEOUT_SECONDS = 30.0
READ_ERRORS = (OSError, HTTPException)
RTSPS_PORT = 322  # as registered with IANA


def is_address(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


class Client(BaseHandler):
    """Fetches an address and those that it leads to. None may be a local file, nor plain HTTP after HTTPS."""

    def __init__(self, address: str, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self.schemes = {"https", "data"} | ({"http"} if address.lower().startswith("http:") else set())
        self.timeout_seconds = timeout_seconds
        self.opener = build_opener(self, HTTPCookieProcessor, HTTPSHandler(context=ssl.create_default_context()))

    def allowed(self, address: str) -> str:
        if urlsplit(address).scheme not in self.schemes:
            raise URLError(f"it leads to {describe(address)}, which is not an HTTPS address")
        return address

    def default_open(self, request: Request) -> None:  # urllib calls this before each request, redirected ones too
        self.allowed(request.full_url)

    def get(self, address: str, **headers: str) -> Any:
        parts = urlsplit(address)
        login, _, host = parts.netloc.rpartition("@")
        request = Request(quote(parts._replace(netloc=host).geturl(), safe=string.punctuation), headers=headers)
        if login:
            request.add_unredirected_header("Authorization", f"Basic {b64encode(unquote_to_bytes(login)).decode()}")
        response = self.opener.open(request, timeout=self.timeout_seconds)
        if response.url == request.full_url:
            response.url = address  # so that addresses relative to it keep the login
        return response


def _relay(listener: socket.socket, remote: ssl.SSLSocket, failures: list[str]) -> None:
    with suppress(OSError, ValueError), listener.accept()[0] as local:
        while True:
            source = remote if remote.pending() else select.select([local, remote], [], [])[0][0]
            source.setblocking(False)  # a TLS record may hold no data
            with suppress(ssl.SSLWantReadError):
                if (data := source.recv(1 << 16)).startswith(b"RTSP/1.0 3"):  # FFmpeg would follow it unverified
                    failures.append("it redirects; pass the address that it leads to")
                if failures or not data:
                    return
                source.setblocking(True)
                (local if source is remote else remote).sendall(data)
            source.setblocking(True)


@contextmanager
def tunnel(address: str, timeout_seconds: float, failures: list[str]) -> Iterator[str]:
    """For an RTSPS address, an RTSP address on loopback that leads to it, once, through a verified connection."""
    parts = urlsplit(address)
    try:
        plain = socket.create_connection((parts.hostname, parts.port or RTSPS_PORT), timeout_seconds)
        remote = ssl.create_default_context().wrap_socket(plain, server_hostname=parts.hostname)
    except OSError as error:
        raise VideoError(f"Cannot read {describe(address)}: {error}.") from error
    with remote, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(timeout_seconds)
        threading.Thread(target=_relay, args=(listener, remote, failures), daemon=True).start()
        login = "".join(parts.netloc.rpartition("@")[:2])
        yield parts._replace(scheme="rtsp", netloc=f"{login}127.0.0.1:{listener.getsockname()[1]}").geturl()
