from fractions import Fraction

import av
import numpy as np
import pytest

from videoscaffold.processing import Video
from videoscaffold.processing.media import decoding

ENCODINGS = {
    "plain.mp4": ("libx264", {"g": "60"}),
    "no_b_frames.mkv": ("libx264", {"g": "45", "bf": "0"}),
    "open_gop.mp4": ("libx264", {"x264-params": "open-gop=1:keyint=40"}),
    "intra_refresh.mp4": ("libx264", {"x264-params": "intra-refresh=1:keyint=40"}),
    "hevc_open.mp4": ("libx265", {"x265-params": "keyint=40:log-level=none"}),
    "hevc_closed.mkv": ("libx265", {"x265-params": "keyint=40:open-gop=0:log-level=none"}),
}


@pytest.mark.parametrize("is_steady", [True, False])
@pytest.mark.parametrize("name", ENCODINGS)
def test_skipping_changes_no_frame_and_spares_the_decoder(tmp_path, monkeypatch, name, is_steady):
    rng, (codec, options) = np.random.default_rng(0), ENCODINGS[name]
    pattern = rng.integers(0, 255, (8, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    stamps = np.cumsum(rng.choice([1] if is_steady else [1] * 30 + [2, 20, 70], 200))
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, rate=Fraction(30000, 1001), width=64, height=64, options=options)
        for index, stamp in enumerate(stamps):
            frame = av.VideoFrame.from_ndarray(np.roll(pattern, index, 1))
            frame.pts = int(stamp)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())

    def read(fps):
        video = Video(tmp_path / name, fps)
        return [(frame.seconds, frame.pixels.tobytes()) for frame in video], video.end_seconds

    rates, skipping = (0.3, 1, 7), len(list(Video(tmp_path / name).decoded(fps=1)))
    fast = [read(fps) for fps in rates]
    monkeypatch.setattr(decoding, "can_skip", lambda *_: False)
    assert fast == [read(fps) for fps in rates]
    assert skipping < 200 or not is_steady
