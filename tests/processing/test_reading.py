import io
import re
import struct
import warnings
from functools import partial
from http.server import SimpleHTTPRequestHandler
from itertools import pairwise
from pathlib import Path

import av
import datasets
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from make_awkward_videos import frame_faults
from PIL import Image
from support import SAMPLE, scenes, serve, write_video

from videoscaffold.processing import DamagedVideoWarning, Video, VideoError, read_frames
from videoscaffold.processing.media.sampling import Pending, sample


def cases(awkward, outcome):
    return {name: truth for name, truth in awkward[1].items() if truth["outcome"] == outcome}


def assert_true_to(truth, frames):
    assert [frame.seconds for frame in frames] == pytest.approx(truth["times"], abs=0.002)
    assert list(frames[0].pixels.shape) == [*reversed(truth["size"]), 3]
    colours = [segment["rgb"] for segment in truth["segments"]]
    for frame, time in zip(frames, truth["times"], strict=True):
        assert not list(frame_faults(frame.pixels.tobytes(), frame.pixels.shape[1::-1], time, colours))


def test_every_valid_awkward_file_reads_true(awkward, monkeypatch, subtests):
    monkeypatch.chdir(awkward[0])
    assert len(cases(awkward, "ok")) == 27
    for name, truth in cases(awkward, "ok").items():
        with subtests.test(name), warnings.catch_warnings(action="error"):
            video = Video(name, fps=None)
            assert_true_to(truth, list(video))
            assert video.end_seconds == pytest.approx(truth["duration"], abs=0.01)
            assert [f.seconds for f in read_frames(name)] == pytest.approx(np.arange(truth["duration"]), abs=0.002)


def test_cut_files_give_what_they_hold_and_warn(awkward):
    assert len(cases(awkward, "partial")) == 2
    for name, truth in cases(awkward, "partial").items():
        with pytest.warns(DamagedVideoWarning, match=re.escape(name)):
            frames = list(read_frames(awkward[0] / name, fps=None))
        may_lack = int(av.__version__.startswith("15."))  # which drops the frame that it decoded just before an error
        assert_true_to({**truth, "times": truth["times"][: max(len(frames), len(truth["times"]) - may_lack)]}, frames)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("empty.mp4", "is empty"), ("text.mp4", "format"), ("no_moov.mp4", "index"), ("audio_only.mp4", "no video")],
)
def test_broken_files_name_themselves_and_the_cause(awkward, name, cause):
    with pytest.raises(VideoError, match=f"{name}: .*{cause}"):
        list(read_frames(awkward[0] / name))


def test_a_cut_matroska_file_warns(tmp_path):
    path = write_video(tmp_path / "a.mkv", scenes(*[5] * 20))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(DamagedVideoWarning, match="promises 10.0 s"):
        assert 2 < len(list(read_frames(path))) < 8


def test_time_runs_on_through_recordings_joined_end_to_end(tmp_path):
    part = write_video(tmp_path / "a.ts", scenes(30)).read_bytes()
    with warnings.catch_warnings(action="ignore"):
        assert [frame.seconds for frame in read_frames(part + part)] == pytest.approx(range(6))


def test_a_mirrored_display_matrix_is_applied(tmp_path):
    plain = write_video(tmp_path / "a.mp4", scenes(2)).read_bytes()
    mirrored = bytearray(plain)
    struct.pack_into(">i", mirrored, mirrored.rindex(b"tkhd") + 44, -1 << 16)
    assert np.array_equal(next(read_frames(mirrored)).pixels, next(read_frames(plain)).pixels[:, ::-1])


class Pipe:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


def test_every_kind_of_encoded_source_gives_the_same_frames():
    data, expected = Path(SAMPLE).read_bytes(), list(read_frames(SAMPLE))
    cell = datasets.Dataset.from_dict({"video": [SAMPLE]}).cast_column("video", datasets.Video(decode=False))[0][
        "video"
    ]
    with serve(partial(SimpleHTTPRequestHandler, directory=Path(SAMPLE).parent)) as address:
        sources = [Path(SAMPLE), data, io.BytesIO(data), Pipe(data), cell, {"bytes": data}, f"{address}/sample.mp4"]
        for source in sources:
            frames = list(read_frames(source))
            assert [frame.seconds for frame in frames] == list(range(20))
            assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(frames, expected, strict=True))
        with pytest.raises(VideoError, match=r"gone\.mp4: .*404") as raised:
            next(read_frames(f"{address}/gone.mp4?token=secret".replace("//", "//user:secret@")))
    assert "secret" not in str(raised.value)


def test_every_kind_of_frame_list_gives_the_same_frames(tmp_path):
    frames = scenes(*[1] * 11)
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"frame{number}.PNG")
    (tmp_path / "._frame0.png").write_bytes(b"resource fork")
    array = np.stack(frames)
    channels_first = torch.from_numpy(array).permute(0, 3, 1, 2)
    for source in (
        tmp_path,
        frames,
        iter(frames),
        array,
        array / 255,
        channels_first,
        list(map(Image.fromarray, frames)),
    ):
        read = list(read_frames(source))
        assert np.array_equal(np.stack([frame.pixels for frame in read]), array)
        assert [frame.seconds for frame in read] == list(range(11))
    assert np.array_equal([frame.pixels for frame in read_frames(array, source_fps=5)], array[::5])


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("missing.mp4", FileNotFoundError, "missing.mp4"),
        ([], VideoError, "no frames"),
        ([np.zeros((8, 8, 7), np.uint8)], VideoError, r"\(8, 8, 7\)"),
        ([np.full((8, 8, 3), -1.0)], VideoError, "from 0 to 1"),
        ({"path": None, "bytes": None}, VideoError, "needs 'bytes' or 'path'"),
        (io.StringIO("text"), TypeError, "'rb'"),
        (7, TypeError, "must be a path"),
    ],
)
def test_bad_sources_are_named(source, error, message):
    with pytest.raises(error, match=message):
        list(read_frames(source))


def test_reading_is_lazy():
    taken = []
    next(read_frames(taken.append(frame) or frame for frame in scenes(50)))
    assert len(taken) == 1


def test_huge_pictures_are_refused(tmp_path):
    with pytest.raises(VideoError, match="16000x16000 picture is over the limit"):
        next(read_frames(b"YUV4MPEG2 W16000 H16000 F1:1 C420\nFRAME\n"))
    Image.new("1", (9000, 9000)).save(tmp_path / "0.png")
    with pytest.raises(VideoError, match="over the limit"):
        next(read_frames(tmp_path))


def test_playlists_lead_nowhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.ts", scenes(10))
    requests = []

    class Recorder(SimpleHTTPRequestHandler):
        def log_message(self, *args):
            requests.append(args)

    with serve(Recorder) as address:
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        lists = {"local.m3u8": playlist.format("other.ts"), "remote.m3u8": playlist.format(f"{address}/other.ts")}
        for name, text in {**lists, "concat.mp4": "ffconcat version 1.0\nfile other.ts\n"}.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(VideoError, match="playlist"):
                list(read_frames(name))
    assert not requests


def sampled_times(times, fps, last_span=0.01):
    spans = [b - a for a, b in pairwise(times)] + [last_span]
    return [frame.seconds for frame in sample((Pending(None, *pair) for pair in zip(times, spans, strict=True)), fps)]


def test_a_frame_that_stays_on_screen_is_not_passed_over():
    assert sampled_times([0, 0.1, 0.3, 10, 10.1, 10.2], fps=1, last_span=5) == [0, 0.3, 10, 10.2]


@given(st.lists(st.floats(0.01, 3), max_size=40), st.sampled_from([0.25, 1, 3]))
def test_sampling_repeats_nothing_and_leaves_no_tick_unserved(gaps, fps):
    times = [0, *np.cumsum(gaps).tolist()]
    chosen = sampled_times(times, fps)
    assert chosen == sorted(set(chosen))
    assert len(chosen) <= times[-1] * fps + 2
    for tick in np.arange(0, times[-1], 1 / fps):
        on_show = max(time for time in times if time <= tick)
        assert on_show in chosen or any(abs(time - tick) <= 0.51 / fps for time in chosen)


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    data = write_video(tmp_path / "a.mkv", scenes(3), rate=1).read_bytes()
    assert b"Lavf" in data
    assert len(list(read_frames(data.replace(b"Lavf", b"caf\xe9")))) == 3
