"""Which video a source is, and in which order a folder's pictures come."""

import io
import os
import weakref

import numpy as np
import pytest
import torch
from PIL import Image
from support import scenes, write_video

from videoscaffold.processing import Frame, Video, VideoError
from videoscaffold.processing.media.folders import list_pictures
from videoscaffold.processing.media.video import source_key

FORMS = {
    "array": lambda array: array,
    "strided": lambda array: array[:, ::-1],
    "tensor": lambda array: torch.from_numpy(array).bfloat16(),
    "list": list,
    "images": lambda array: [Image.fromarray(frame) for frame in array],
    "frames": lambda array: [Frame(frame, seconds) for seconds, frame in enumerate(array)],
    "bytes": lambda array: {"bytes": array.tobytes()},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_frames_are_keyed_by_content(form):
    def key(value):
        array = np.zeros((3, 8, 8, 3), np.uint8)
        array[1, 5, 5, 1] = value
        return repr(source_key(form(array)))

    assert len({key(value) for value in [*range(20), *range(20)]}) == 20


def test_shape_time_palette_and_file_count_as_content(tmp_path):
    black, red = Image.new("P", (4, 4)), Image.new("P", (4, 4))
    red.putpalette([255, 0, 0])
    pixels, path = np.zeros((4, 6, 3), np.uint8), tmp_path / "0.png"
    sources = [[pixels], [pixels.reshape(6, 4, 3)], [Frame(pixels, 0)], [Frame(pixels, 1)], [black], [red], [path]]
    keys = {source_key(source) for source in [*sources, ["a", "b"], ["ab"]]}
    red.save(path)
    assert len(keys | {source_key([path])}) == len(sources) + 3


def test_a_source_that_can_be_read_once_is_kept_alive_and_unread():
    file, frames = io.BytesIO(b"video"), iter([1, 2])
    key, alive = source_key(file), weakref.ref(file)
    assert key == source_key(file) != source_key(io.BytesIO(b"video"))
    del file
    assert alive().tell() == 0
    assert source_key(frames) in {source_key(frames)}
    assert list(frames) == [1, 2]


@pytest.mark.parametrize("change", ["none", "replace", "rewrite"])
def test_the_file_version_is_that_of_what_was_decoded(tmp_path, change):
    path, other = write_video(tmp_path / "a.mp4", scenes(200)), write_video(tmp_path / "b.mp4", scenes(10))
    status, video = path.stat(), Video(path)
    next(frames := iter(video))
    assert video.file_version is None
    if change == "replace":
        other.replace(path)
    elif change == "rewrite":
        os.utime(path, ns=(0, 0))
    assert len(list(frames)) == 19
    assert video.file_version == (None if change == "rewrite" else (status.st_size, status.st_mtime_ns))


def folder_of(folder, names):
    for name in names.split("|"):
        (folder / (name if name.lower().endswith((".png", ".avif")) else f"{name}.jpg")).touch()
    return folder


@pytest.mark.parametrize(
    "names",
    [
        "0.25|0.5|1|1.125|2.0|10.0",
        "t=-1.5|t=-0.25|t=0|t=0,5",
        "frame-1|frame-02|Frame-3.PNG|frame-010.avif",
        "1.1|1.2|1.10|2.1",
        "clip1_9|clip1_10|clip2_1",
        "0_start|1_middle|10_end",
        "a|B|c",
        "2023-12-31_23.59.59|2024-01-01_0.0.5|2024-1-2_0.0.0",
        "2023.12.31|2024.1.5|2024.1.10",
        "31-12-2023|01-01-2024|15-01-2024|02-02-2024",
        "12-31-2023|01-15-2024|02-01-2024",
        "30 Dec 2023|5 Jan 2024|1 February 2024|1 Apr 2024",
        "Dec 30, 2023|Jan 5, 2024|Feb 1, 2024",
        "2024-Jan-05|2024-Feb-01|2024-Apr-01",
        "Shot 2024-01-05 at 12.05.00 AM|Shot 2024-01-05 at 11.59.00 AM|Shot 2024-01-05 at 1.00.00 PM",
        "500ms|1s|1.5s|59s|1m00s|1h",
        "0_00_09.5|0_00_09.75|0_01_00",
        "01_12_1899|01_12_2000|01_12_2100",
        "page_-000|page_-001|page_-002",
    ],
)
def test_a_folder_is_in_the_order_that_its_names_mean(tmp_path, names):
    assert "|".join(path.name.removesuffix(".jpg") for path in list_pictures(folder_of(tmp_path, names))) == names


@pytest.mark.parametrize("names", ["1|1.png", "1|01", "left1|left2|right1", "cover|f1|f2", "01-02-2024|02-01-2024"])
def test_an_ambiguous_folder_is_refused(tmp_path, names):
    with pytest.raises(VideoError, match="ambiguous"):
        Video(folder_of(tmp_path, names))
