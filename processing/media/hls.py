"""Fetches the playlists, keys and segments that FFmpeg's HLS reader asks for."""

import io
import re
import tempfile
from pathlib import Path
from urllib.parse import urljoin

import av

from .network import READ_ERRORS, Client

OPTIONS = {"protocol_whitelist": "none", "http_persistent": "0", "http_multiple": "0", "extension_picky": "0"}
MAX_PART_BYTES = 1 << 30  # a part is held in memory, and a server may never end it
URI = re.compile(r'^[^#\s].*|(?<=[:,]URI=")[^"\n]*', re.MULTILINE)


def _decrypted(data: bytes, key: str, iv: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "segment")).write_bytes(data)
        with av.open(f"crypto:{path}", "r", "data", {"key": key, "iv": iv}) as plain:
            return b"".join(map(bytes, plain.demux()))


class Fetcher:
    """PyAV's `io_open`. FFmpeg would pass over a part that fails, so the first failure is kept and ends the stream."""

    def __init__(self, address: str, timeout_seconds: float, failures: list[str]) -> None:
        self.client, self.failures = Client(address, timeout_seconds), failures
        self.has_ended = False  # as the latest playlist says

    def __call__(self, address: str, flags: int, options: dict[str, str]) -> io.BytesIO:
        try:
            return io.BytesIO(b"" if self.failures else self._fetch(address, options))
        except (*READ_ERRORS, ValueError, av.FFmpegError) as error:
            self.failures.append(str(error))
            return io.BytesIO()

    def _fetch(self, address: str, options: dict[str, str]) -> bytes:
        start, end = int(options.get("offset", 0)), int(options.get("end_offset", 0))
        headers = {"Range": f"bytes={start}-{end - 1}"} if end else {}
        with self.client.get(re.sub("^crypto[+:]", "", address), **headers) as response:
            if len(data := response.read(MAX_PART_BYTES)) == MAX_PART_BYTES or getattr(response, "length", None):
                raise ConnectionError(f"the download of a part ends early, after {len(data):,} bytes")
        if end and response.status != 206:
            data = data[start:end]
        if address.startswith("crypto"):
            return _decrypted(data, options["key"], options["iv"])
        if data.startswith(b"#EXTM3U"):  # FFmpeg does not learn of redirects, so addresses are made absolute
            self.has_ended = b"#EXT-X-ENDLIST" in data
            playlist = URI.sub(lambda uri: self.client.allowed(urljoin(response.url, uri[0].strip())), data.decode())
            return playlist.encode()
        return data
