"""Finds and reads runs of text, with PP-OCR's models on RapidOCR."""

import os
import re
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..media.sampling import Pixels
from ..runtimes import onnx_runtime

MIN_SCORE = 0.75  # icons and textures that pass for letters score less
WORDED = r"\w.*\w|[0-9A-Z]|^[][(){};]+$"  # any other lone sign is an icon as a rule
DETECTION_STEP = 32  # the detector's sides are multiples of this

Bounds = tuple[int, int, int, int]  # left, top, right, bottom

_ONE_AT_A_TIME = threading.Lock()


@cache
def _engine(threads: int, _process: int) -> Any:
    onnx_runtime()
    from rapidocr import RapidOCR

    return RapidOCR(
        params={
            "Global.log_level": "critical",
            "Global.use_cls": False,
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Det.limit_type": "min",
            "Det.limit_side_len": DETECTION_STEP,
            "Rec.rec_batch_num": 1,  # a batch is padded to its longest
            "Rec.rec_img_shape": [3, 48, 48],
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        }
    )


def find(pixels: Pixels, stride: int, threads: int) -> list[Bounds]:
    """The upright runs of text, which are looked for in every `stride`-th pixel's neighbourhood."""
    import cv2

    small = cv2.resize(pixels, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_AREA)
    padding = [(0, -side % DETECTION_STEP) for side in small.shape[:2]]
    with _ONE_AT_A_TIME:
        found = _engine(threads, os.getpid())._load_det_model()(np.pad(small[..., ::-1], [*padding, (0, 0)], "edge"))
    corners = [] if found.boxes is None else found.boxes * stride
    boxes = [(*map(int, box.min(0)), *map(int, np.minimum(box.max(0), pixels.shape[1::-1]))) for box in corners]
    return [(a, b, c, d) for a, b, c, d in boxes if c - a > (d - b) / 2 > 0]


def read(pixels: Pixels, boxes: Sequence[Bounds], threads: int) -> list[str]:
    """Each box's text, at the picture's own resolution; empty where there is none."""
    from rapidocr.ch_ppocr_rec import TextRecInput

    if not (crops := [pixels[top:bottom, left:right, ::-1].copy() for left, top, right, bottom in boxes]):
        return []
    with _ONE_AT_A_TIME:
        found = _engine(threads, os.getpid())._load_rec_model()(TextRecInput(crops))
    texts = (text.strip() * bool(score >= MIN_SCORE) for text, score in zip(found.txts, found.scores, strict=True))
    return [text * bool(re.search(WORDED, text)) for text in texts]
