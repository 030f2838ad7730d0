"""Small videos, chats and servers for the tests."""

import re
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
from accelerate.utils import send_to_device
from PIL import Image, ImageDraw, ImageFont
from torch.testing import assert_close

from videoscaffold.modeling_videoscaffold.runtime.hardware import best_device
from videoscaffold.modeling_videoscaffold.splicing import watch
from videoscaffold.processing import Frame

ROOT = Path(__file__).parents[1]
SAMPLE = str(ROOT / "examples" / "sample.mp4")
LAYERS = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
RED, BLUE = (250, 10, 10), (10, 10, 250)
RIGHT, LEFT, DOWN, UP = (1, 0), (-1, 0), (0, 1), (0, -1)
TINY_QFORMER = {
    "qformer_layers": 2,
    "qformer_queries": 4,
    "qformer_hidden_size": 32,
    "qformer_heads": 2,
    "qformer_intermediate_size": 64,
}


def scenes(*lengths, seed=0, size=64):
    """Frames of scenes that are `lengths` long: each a pattern of coloured blocks, with a little noise."""
    rng, frames = np.random.default_rng(seed), []
    for length in lengths:
        pattern = rng.integers(8, 248, (4, 4, 3)).repeat(size // 4, 0).repeat(size // 4, 1)
        frames += [(pattern + rng.integers(-4, 5, pattern.shape)).astype(np.uint8) for _ in range(length)]
    return frames


def street(seconds, *blocks, rate=5):
    """A still camera's frames. Each block is (start, end, colour, heading), and crosses the middle in that time."""
    ground = np.random.default_rng(0).integers(70, 150, (12, 20, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    for index in range(round(seconds * rate)):
        pixels, now = ground.copy(), index / rate
        for start, end, colour, heading in blocks:
            if start <= now < end:
                x, y = (0.5 + way * ((now - start) / (end - start) - 0.5) for way in heading)
                left, top = round(x * (160 - 20)), round(y * (96 - 20))
                pixels[top : top + 20, left : left + 20] = colour
        yield Frame(pixels, now)


def write_video(path, frames, rate=10, codec="libx264", **options):
    with av.open(str(path), "w", **options) as container:
        stream = container.add_stream(codec, rate=rate, width=frames[0].shape[1], height=frames[0].shape[0])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    return path


def chat(text, *videos):
    parts = [{"type": "video", "video": video} for video in videos]
    return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


def encode(processor, chats, **kwargs):
    options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
    return processor.apply_chat_template(chats, **{**options, **kwargs}).to(best_device())


def placed(batch):
    """A collator's batch, on the device that a model is loaded to."""
    return send_to_device(batch, best_device())


@contextmanager
def serve(handler):
    """An HTTP server on loopback; yields its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def pushed(qa, frames, stream=None):
    """A stream that got `frames` one by one, a second apart."""
    stream = stream or qa.stream()
    for seconds, frame in enumerate(frames, round(stream.seconds)):
        stream.push(frame, seconds)
    return stream


def pictures_of(model, processor, video):
    """The track that the model makes of a Video, as in `forward`."""
    return watch(model.model.watcher(processor), video).pictures


def frame_times(prompt):
    return [60 * int(minutes) + int(seconds) for minutes, seconds in re.findall(r"Frame from (\d+):(\d+):", prompt)]


def assert_same_memory(a, b):
    def parts(stream):
        memory = stream.memory.pictures
        tree = stream.watcher.tree(memory)
        exact = [(m.start_seconds, m.end_seconds, m.picture, m.is_keyframe) for m in memory.moments]
        exact += [[(e.start_seconds, e.end_seconds, e.essential_seconds) for e in level] for level in tree]
        close = [(m.embedding, m.look.regions.float() / 100, m.errors) for m in memory.moments]
        return exact, close + [(e.summary, e.coarse, e.fine) for level in tree for e in level]

    (exact_a, close_a), (exact_b, close_b) = parts(a), parts(b)
    assert exact_a == exact_b
    assert_close(close_a, close_b, atol=1e-4, rtol=1e-4)


def slide(title, rows, clock="", cursor=None):
    """A tab in a row starts the next column."""
    draw = ImageDraw.Draw(picture := Image.new("RGB", (640, 360), "white"))
    draw.text((40, 30), title, "black", ImageFont.load_default(40))
    for index, row in enumerate(rows):
        for column, cell in enumerate(row.split("\t")):
            draw.text((40 + 170 * column, 120 + 45 * index), cell, "black", ImageFont.load_default(22))
    draw.text((540, 330), clock, "black", ImageFont.load_default(16))
    if cursor:
        draw.polygon([cursor, (cursor[0], cursor[1] + 18), (cursor[0] + 12, cursor[1] + 13)], "black")
    return np.array(picture)
