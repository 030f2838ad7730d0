"""Turns decoded frames into what a player shows: RGB, in square pixels, upright, and on white where transparent."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer  # type: ignore[attr-defined]
from PIL import Image

from . import colours
from .errors import MAX_PIXELS, VideoError, check_picture_size
from .sampling import Pixels
from .stills import on_white

SCALER_MATRICES = {1: "bt709", 4: "fcc", 7: "smpte240m", 9: "bt2020nc"}  # any other is read as BT.601
UNREADABLE_MATRICES = {11: "SMPTE 2085", 15: "Dolby Vision's IPT-C2", 16: "YCgCo-Re", 17: "YCgCo-Ro"}


class Display:
    """Each frame is shown by its own size, shape, turn and colour tags, since all may change in mid-file."""

    def __init__(self, stream: av.VideoStream, name: str) -> None:
        self.name, self.context, self.turn = name, stream.codec_context, b""
        aspect = stream.sample_aspect_ratio  # the container's, where it has one, overrules the frames'
        self.aspect = aspect if aspect and aspect != self.context.sample_aspect_ratio else "sar"
        self.graph: Any = None
        self.graph_key: object = None

    def loader(self, frame: av.VideoFrame) -> Callable[[], Pixels]:
        """Takes every frame in turn. The loader still works once the container has closed."""
        turn = SideDataContainer(frame).get("DISPLAYMATRIX")  # `frame.side_data` would keep the frame alive in a cycle
        self.turn = bytes(turn) if turn is not None else b"" if frame.key_frame else self.turn
        tagged: Any = frame if hasattr(frame, "color_trc") else self.context  # PyAV 15's frames do not tell
        return partial(self._pixels, frame, self.turn, tagged.color_trc, tagged.color_primaries)

    def _scaled(self, frame: av.VideoFrame, matrix: int, target: str, is_fine: bool) -> np.ndarray:
        if self.graph_key != (key := (frame.width, frame.height, frame.format.name, matrix, target, is_fine)):
            self.graph, self.graph_key = av.filter.Graph(), key
            space = "gbr" if frame.format.is_rgb else SCALER_MATRICES.get(matrix, "bt470bg")
            width = f"clip(round(iw*{self.aspect}),1,{MAX_PIXELS // frame.height + 1})"
            flags = "bilinear+accurate_rnd+full_chroma_int" if is_fine else "bilinear"
            self.graph.link_nodes(
                self.graph.add("buffer", video_size=f"{key[0]}x{key[1]}", pix_fmt=key[2], time_base="1"),
                self.graph.add("setparams", colorspace=space, color_trc="unknown", color_primaries="unknown"),
                self.graph.add("scale", w=width, h="ih", eval="frame", flags=flags, out_range="pc"),
                self.graph.add("format", target),
                self.graph.add("buffersink"),
            ).configure()
        self.graph.push(frame)
        return self.graph.pull().to_ndarray()

    def _pixels(self, frame: av.VideoFrame, turn: bytes, transfer: int, primaries: int) -> Pixels:
        if (matrix := 0 if frame.format.is_rgb else frame.colorspace) in UNREADABLE_MATRICES:
            raise VideoError(f"Cannot read {self.name}: its colour matrix, {UNREADABLE_MATRICES[matrix]}, is unknown.")
        table = colours.table(matrix, transfer, primaries)
        has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
        target = "yuv444p" if matrix in colours.OWN_MATRICES else "rgba" if has_alpha else "rgb24"
        try:
            pixels = self._scaled(frame, matrix, target, table is not None)
        except av.FFmpegError as error:
            raise VideoError(f"Cannot read {self.name}: a frame cannot be converted ({error.strerror}).") from error
        pixels = pixels.transpose(1, 2, 0) if target == "yuv444p" else pixels
        check_picture_size(self.name, pixels.shape[1], pixels.shape[0])
        if table or has_alpha:
            image = Image.fromarray(pixels)
            pixels = on_white(image.filter(table) if table else image)
        if turn:
            xx, xy, _, yx, yy = struct.unpack_from("5i", turn)
            if abs(xy) > abs(xx):
                pixels, xx, yy = pixels.swapaxes(0, 1), yx, xy
            pixels = pixels[:: -1 if yy < 0 else 1, :: -1 if xx < 0 else 1]
        return np.ascontiguousarray(pixels)
