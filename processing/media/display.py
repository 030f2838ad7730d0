"""Turns decoded frames into what a player shows: RGB, in square pixels, upright, and on white where transparent."""

import struct
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import av
import numpy as np
from av.filter import Graph
from av.sidedata.sidedata import SideDataContainer
from PIL import Image

from . import colours
from .errors import VideoError, check_picture_size
from .sampling import Pixels
from .stills import on_white

FULL_RANGE = 2
SCALER_MATRICES = {1: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020nc"}  # any other is read as BT.601
UNREADABLE_MATRICES = {11: "SMPTE 2085", 15: "Dolby Vision's IPT-C2", 16: "YCgCo-Re", 17: "YCgCo-Ro"}


class Display:
    """Each frame is shown by its own size, shape, turn and colour tags, since all may change in mid-file."""

    def __init__(self, stream: av.VideoStream, name: str) -> None:
        self.name, self.context, self.turn = name, stream.codec_context, b""
        self.aspect = self.first_aspect = stream.sample_aspect_ratio
        # The container's, where it has its own, overrules the frames'.
        self.is_aspect_fixed = bool(self.aspect) and self.aspect != self.context.sample_aspect_ratio
        self.graph: Any = None
        self.graph_key: object = None
        self.lock = threading.Lock()  # frames between the sampled ones are loaded in another thread

    def loader(self, frame: av.VideoFrame) -> Callable[[], Pixels]:
        """Takes every frame in turn. The loader still works once the container has closed."""
        # `frame.side_data` would keep the frame alive in a cycle
        turn = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        self.turn = bytes(turn) if turn is not None else b"" if frame.key_frame else self.turn
        if frame.key_frame and not self.is_aspect_fixed:  # at other frames, the decoder may be ahead
            self.aspect = self.context.sample_aspect_ratio or self.first_aspect
        width = max(1, round(frame.width * (self.aspect or 1)))
        tagged: Any = frame if hasattr(frame, "color_trc") else self.context  # PyAV 15's frames do not tell
        return partial(self._pixels, frame, width, self.turn, tagged.color_trc, tagged.color_primaries)

    def _scaled(self, frame: av.VideoFrame, width: int, matrix: int, target: str, is_fine: bool) -> np.ndarray:
        key = frame.width, frame.height, frame.format.name, frame.color_range, width, matrix, is_fine
        if key != self.graph_key:
            self.graph, self.graph_key = Graph(), key
            space = "gbr" if frame.format.is_rgb else SCALER_MATRICES.get(matrix, "bt470bg")
            flags = "bilinear+accurate_rnd+full_chroma_int" if is_fine else "bilinear"
            levels = "tv" if target == "yuv444p" and frame.color_range != FULL_RANGE else "pc"
            self.graph.link_nodes(
                self.graph.add("buffer", video_size=f"{key[0]}x{key[1]}", pix_fmt=key[2], time_base="1"),
                self.graph.add("setparams", colorspace=space, color_trc="unknown", color_primaries="unknown"),
                self.graph.add("scale", w=str(width), h="ih", flags=flags, out_range=levels),
                self.graph.add("format", target),
                self.graph.add("buffersink"),
            ).configure()
        self.graph.push(frame)
        return self.graph.pull().to_ndarray()

    def _pixels(self, frame: av.VideoFrame, width: int, turn: bytes, transfer: int, primaries: int) -> Pixels:
        check_picture_size(self.name, width, frame.height)
        if (matrix := 0 if frame.format.is_rgb else frame.colorspace) in UNREADABLE_MATRICES:
            raise VideoError(f"Cannot read {self.name}: its colour matrix, {UNREADABLE_MATRICES[matrix]}, is unknown.")
        table = colours.table(matrix, transfer, primaries, frame.color_range == FULL_RANGE)
        has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
        target = "yuv444p" if matrix in colours.OWN_MATRICES else "rgba" if has_alpha else "rgb24"
        try:
            with self.lock:
                pixels = self._scaled(frame, width, matrix, target, table is not None)
        except av.FFmpegError as error:
            raise VideoError(f"Cannot read {self.name}: a frame cannot be converted ({error.strerror}).") from error
        pixels = pixels.transpose(1, 2, 0) if target == "yuv444p" else pixels
        if table or has_alpha:
            image = Image.fromarray(pixels)
            pixels = on_white(image.filter(table) if table else image)
        if turn:
            xx, xy, _, yx, yy = struct.unpack_from("5i", turn)
            if abs(xy) > abs(xx):
                pixels, xx, yy = pixels.swapaxes(0, 1), yx, xy
            pixels = pixels[:: -1 if yy < 0 else 1, :: -1 if xx < 0 else 1]
        return np.ascontiguousarray(pixels)
