"""Frame times against those of the ffmpeg program."""

import os
import random
import re
import shutil

import numpy as np
import pytest
from make_awkward_videos import run

from videoscaffold.processing import Video
from videoscaffold.processing.media.sampling import Pending, sample

pytestmark = [
    pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program"),
    pytest.mark.filterwarnings("error::videoscaffold.DamagedVideoWarning"),
]

CODECS = {
    "h264": "libx264 -preset veryfast -bf 3 -b_strategy 0",
    "h264_flat": "libx264 -preset ultrafast",
    "h264_open": "libx264 -preset veryfast -b_strategy 0 -x264-params open-gop=1",
    "hevc": "libx265 -preset ultrafast -x265-params pools=none:log-level=none",
    "mpeg2": "mpeg2video -bf 2 -strict -2",
    "mpeg4": "mpeg4 -bf 2",
    "vp9": "libvpx-vp9 -deadline realtime",
    "other": "",
}
CONTAINERS = {
    "mp4": "h264 h264_open hevc mpeg4 vp9",
    "mov": "h264 h264_flat mpeg2",
    "mkv": "h264 h264_open hevc mpeg2 mpeg4 vp9",
    "ts": "h264 h264_flat h264_open hevc mpeg2",
    "avi": "h264 h264_flat mpeg4",
    "flv": "h264 other",
    "mpg": "mpeg2 h264",
    "wmv": "other",
    "ogv": "other",
    "nut": "h264",
    "h264": "h264 h264_flat",
    "hevc": "hevc",
    "m2v": "mpeg2",
}
RAW = ("h264", "hevc", "m2v")
PAIRS = [(suffix, codec) for suffix, codecs in CONTAINERS.items() for codec in codecs.split()]
SOUND = "-f lavfi -i sine=r=44100:d={}"


def picture(seconds, rate=10):
    return f"-f lavfi -i testsrc2=s=64x64:r={rate}:d={seconds}"


def write(path, options):
    run(f"ffmpeg -y -v error {options} -threads 1 {path}")
    return path


def ffmpeg_times(path):
    _, log = run(f"ffmpeg -nostats -threads 1 -i {path} -vf showinfo -fps_mode passthrough -f null -")
    return [float(time) for time in re.findall(r"pts_time:(\S+)", log)]


def assert_one_clock(path, expected, tolerance=0.002):
    """Reading all, sampling and seeking give the same pictures at the expected times."""
    every = list(Video(path, fps=None))
    assert [frame.seconds for frame in every] == pytest.approx(expected, abs=tolerance)
    pictures = {frame.seconds: frame.pixels for frame in every}
    sampled = list(Video(path, fps=2))
    chosen = [frame.seconds for frame in sample((Pending(None, seconds, 0) for seconds in pictures), 2)]
    assert [frame.seconds for frame in sampled][: len(chosen)] == chosen
    runs = [every[start : start + 4] for start in (0, len(every) // 2, len(every) // 2 + 3, len(every) - 3)]
    found = list(Video(path).between([(frames[0].seconds, frames[-1].seconds) for frames in runs]))
    assert [[frame.seconds for frame in frames] for frames in found] == [[f.seconds for f in fs] for fs in runs]
    assert all(np.array_equal(f.pixels, pictures[f.seconds]) for frames in (sampled, *found) for f in frames)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLOCK_SEEDS", 1))))
@pytest.mark.parametrize(("suffix", "codec"), PAIRS)
def test_times_are_those_of_ffmpeg(tmp_path, suffix, codec, seed):
    rng = random.Random(f"{suffix} {codec} {seed}")
    rate = rng.choice([1, 2, 24000 / 1001, 30000 / 1001, 120, rng.randint(1, 120), rng.randint(1, 120)])
    if codec == "mpeg2":
        rate = rng.choice([1, 5, 24000 / 1001, 25, 30000 / 1001, 50, 120])  # it has only some
    options = picture(40 / rate, rate)
    if suffix not in RAW and rng.random() < 0.5:
        options = f"-itsoffset {rng.choice([0, 0.7])} {options} {SOUND.format(1 + 40 / rate)} -fps_mode passthrough"
        options += {"mp4": " -c:a alac", "mov": " -c:a alac", "mkv": " -c:a flac"}.get(suffix, "")
    if suffix not in (*RAW, "avi", "ogv"):
        options += f" -output_ts_offset {rng.choice([0, 2.5, 3600])}"
    path = write(tmp_path / f"a.{suffix}", f"{options} -g 8 {CODECS[codec] and '-c:v ' + CODECS[codec]}")
    assert_one_clock(path, ffmpeg_times(path))


@pytest.mark.parametrize("sound", ["", SOUND.format(3)])
@pytest.mark.parametrize("suffix", ["ts", "mpg"])
@pytest.mark.parametrize("offsets", [(0, 3600), (3600, 0), (0, 0, 0), (0, 14), (0, 2), (95441,), (50000, 95441, 70)])
def test_time_runs_on_where_a_broadcast_clock_jumps(tmp_path, offsets, suffix, sound):
    options = f"{picture(3, 25)} {sound} -c:v {CODECS['h264' if suffix == 'ts' else 'mpeg2']} -g 12 -output_ts_offset"
    path = tmp_path / f"joined.{suffix}"
    path.write_bytes(b"".join(write(path, f"{options} {offset}").read_bytes() for offset in offsets))
    assert_one_clock(path, ffmpeg_times(path), tolerance=0.05 if sound else 0.002)


def test_a_broadcast_may_renumber_its_tracks(tmp_path):
    path = tmp_path / "a.ts"
    parts = [write(path, f"{picture(2)} -c:v libx264 -streamid 0:{number}").read_bytes() for number in (256, 777)]
    assert [frame.seconds for frame in Video(b"".join(parts))] == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv", "sound.ts"])
def test_a_long_pause_in_the_picture_is_kept(tmp_path, name):
    sound = SOUND.format(44) if name == "sound.ts" else ""
    pause = "-vf setpts=PTS+gte(N\\\\,20)*40/TB -fps_mode passthrough -c:v libx264 -bf 0 -g 8"
    path = write(tmp_path / name, f"{picture(4)} {sound} {pause}")
    assert_one_clock(path, [n / 10 + 40 * (n >= 20) for n in range(40)], tolerance=0.02)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_picture_that_starts_after_the_sound_is_not_at_zero(tmp_path, suffix):
    options = f"-itsoffset 3 {picture(2)} {SOUND.format(5)} -fps_mode passthrough -c:v libx264"
    path = write(tmp_path / f"a.{suffix}", options)
    assert_one_clock(path, [3 + n / 10 for n in range(20)], tolerance=0.03)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp4", "h264"), ("mp4", "h264_open"), ("mkv", "h264_open"), ("ts", "h264")]
)
def test_a_copy_cut_between_keyframes(tmp_path, suffix, codec):
    whole = write(tmp_path / "whole.mp4", f"{picture(6)} -c:v {CODECS[codec]} -g 15")
    path = write(tmp_path / f"cut.{suffix}", f"-ss 2.25 -i {whole} -c copy")
    assert_one_clock(path, ffmpeg_times(path))


def test_reordered_frames_copied_from_a_raw_stream(tmp_path):
    raw = write(tmp_path / "a.h264", f"{picture(4)} -c:v {CODECS['h264']} -g 15")
    path = write(tmp_path / "a.mp4", f"-i {raw} -c copy")
    assert_one_clock(path, [*ffmpeg_times(path)[:-2], 3.8, 3.9])  # ffmpeg's last two go backwards
