"""Pictures against what a player shows."""

import io
import shutil
from base64 import b64encode

import numpy as np
import pytest
import torch
from make_awkward_videos import run
from PIL import Image

from videoscaffold.processing import Video, VideoError, read_frames
from videoscaffold.processing.media.stills import read_picture

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg program")

PATCHES = np.uint8([(200, 60, 50), (60, 170, 70), (50, 70, 200), (224, 172, 140), (70, 70, 70), (128, 128, 128)])
CHART = PATCHES[None].repeat(32, 0).repeat(32, 1)
CLIP = "-f lavfi -i testsrc2=s=160x120:r=2:d=3"
MATRICES = {"bt709": 1, "fcc": 4, "bt470bg": 5, "smpte170m": 6, "smpte240m": 7, "ycgco": 8, "bt2020nc": 9}
FROM_RGB = "format=gbrp,zscale=min=gbr:rin=pc:tin=bt709:pin=bt709"


def write(path, options, stdin=b""):
    run(f"ffmpeg -y -v error {options} -threads 1 {path}", stdin)
    return path


def write_chart(path, options):
    return write(path, f"-f rawvideo -pix_fmt rgb24 -s 192x32 -i - {options}", CHART.tobytes())


def patches(path):
    return next(read_frames(path)).pixels[16, 16::32].astype(int)


@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize("matrix", MATRICES)
def test_every_matrix_and_range(tmp_path, matrix, levels):
    layout = "yuv420p10le" if matrix == "bt2020nc" else "yuv420p"
    convert = f"{FROM_RGB}:m={MATRICES[matrix]}:r={levels}:t=bt709:p=bt709,format={layout}"
    options = f"-vf {convert} -colorspace {matrix} -color_range {levels} -qp 0"
    assert patches(write_chart(tmp_path / "a.mp4", options)) == pytest.approx(PATCHES, abs=4)


@pytest.mark.parametrize(
    ("matrix", "transfer", "primaries"),
    [
        ("bt2020nc", "bt709", "bt2020"),
        ("bt2020c", "bt709", "bt2020"),
        ("chroma-derived-nc", "bt709", "smpte432"),
        ("bt709", "bt709", "smpte432"),
        ("bt709", "linear", "bt709"),
        ("bt2020nc", "smpte2084", "bt2020"),
        ("bt2020nc", "arib-std-b67", "bt2020"),
        ("ictcp", "smpte2084", "bt2020"),
    ],
)
def test_wide_and_hdr_colours_come_back(tmp_path, matrix, transfer, primaries):
    convert = f"{FROM_RGB}:m={matrix}:t={transfer}:p={primaries}:r=tv:npl=203,format=yuv420p10le"
    tags = f"-colorspace {matrix} -color_trc {transfer} -color_primaries {primaries}"
    shown = patches(write_chart(tmp_path / "a.mp4", f"-vf {convert} {tags} -qp 0"))
    is_hlg = transfer == "arib-std-b67"  # zscale applies its gamma to each channel, and BT.2100 to the luminance
    assert shown[:4] == pytest.approx(PATCHES[:4], abs=26 if is_hlg else 12)
    assert shown[4:] == pytest.approx(PATCHES[4:], abs=4)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_highlights_roll_off_as_in_ffmpegs_tone_mapping(tmp_path, transfer):
    ramp = "-f lavfi -i nullsrc=s=256x16:d=0.04,format=yuv420p10le,geq=64+X*3.4:512:512"
    path = write(tmp_path / "a.mp4", f"{ramp} -colorspace bt2020nc -color_trc {transfer} -color_primaries bt2020 -qp 0")
    mapping = "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=mobius:0.5:0:4.926,zscale=t=bt709"
    expected, _ = run(f"ffmpeg -i {path} -vf {mapping},format=gbrp -pix_fmt rgb24 -f rawvideo -")
    assert next(read_frames(path)).pixels.ravel().astype(int) == pytest.approx(list(expected), abs=8)


def test_tags_that_the_scaler_refuses(tmp_path):
    odd = write_chart(tmp_path / "a.mp4", "-pix_fmt yuv420p -qp 0 -color_trc log100 -colorspace 3 -color_primaries 3")
    assert patches(odd) == pytest.approx(PATCHES, abs=4)
    with pytest.raises(VideoError, match="SMPTE 2085"):
        patches(write_chart(tmp_path / "b.mp4", "-pix_fmt yuv420p -colorspace smpte2085"))


@pytest.mark.parametrize(
    ("name", "other", "options"),
    [
        ("cover.mkv", "s=320x240:r=25:d=0.04", "-c:v:0 mjpeg -disposition:v:0 default"),
        ("cover.mp4", "s=320x240:r=1:d=1", "-disposition:v:0 default"),
        ("default.mkv", "s=320x240:r=2:d=3", "-disposition:v:0 0 -disposition:v:1 default"),
        ("preview.ts", "s=64x48:r=2:d=3", "-c:v libx264"),
    ],
)
def test_the_track_is_a_players_choice(tmp_path, name, other, options):
    path = write(tmp_path / name, f"-f lavfi -i color={other} {CLIP} -map 0 -map 1 {options}")
    assert [frame.pixels.shape for frame in read_frames(path)] == [(120, 160, 3)] * 3


@pytest.fixture
def squares():
    images = [Image.new("RGBA", (64, 64)) for _ in range(3)]
    for index, image in enumerate(images):
        image.paste((0, 0, 0, 255), (16 * index, 0, 16 * index + 16, 16))
    return images


def assert_black_on_white(source):
    shown = [frame.pixels[8, 8::16, 1].astype(int) for frame in read_frames(source)]
    assert np.array(shown) == pytest.approx(255 - 255 * np.eye(3, 4), abs=6)


@pytest.mark.parametrize(("name", "options"), [("a.png", {}), ("a.gif", {"disposal": 2}), ("a.webp", {})])
def test_transparent_animations(tmp_path, squares, name, options):
    squares[0].save(tmp_path / name, save_all=True, append_images=squares[1:], duration=1000, **options)
    assert_black_on_white(tmp_path / name)


@pytest.mark.parametrize(
    "output", ["qtrle a.mov", "prores_ks a.mov", "libvpx-vp9 a.webm", "libvpx -auto-alt-ref 0 a.webm", "ffv1 a.mkv"]
)
def test_transparent_videos(tmp_path, squares, output):
    codec, _, name = output.rpartition(" ")
    source = "-f rawvideo -pix_fmt rgba -s 64x64 -r 1 -i -"
    assert_black_on_white(write(tmp_path / name, f"{source} -c:v {codec}", np.stack(squares).tobytes()))


def test_transparent_frames(squares):
    array = np.stack(squares)
    for source in (squares, array, array / 255, torch.from_numpy(array).permute(0, 3, 1, 2)):
        assert_black_on_white(source)
    squares[0].save(file := io.BytesIO(), "PNG")
    assert read_picture(f"data:image/png;base64,{b64encode(file.getvalue()).decode()}")[-1, -1].tolist() == [255] * 3


def test_an_animated_webp_keeps_its_delays(squares):
    squares[0].save(file := io.BytesIO(), "WEBP", save_all=True, append_images=squares[1:], duration=[300, 0, 2000])
    video = Video(file.getvalue(), fps=None)
    assert ([frame.seconds for frame in video], video.end_seconds) == ([0, 0.3, 0.4], 2.4)
    assert [frame.seconds for frame in next(video.between([(0.3, 0.4)]))] == [0.3, 0.4]
    with pytest.raises(VideoError, match="Cannot read"):
        list(read_frames(file.getvalue()[:100]))


@pytest.mark.parametrize(("suffix", "reordered"), [("h264", 0), ("h264", 3), ("mp4", 0)])
def test_size_shape_and_turn_may_change(tmp_path, suffix, reordered):
    turn = "-bsf:v h264_metadata=display_orientation=insert:rotate=90"
    changes = ["", "-vf setsar=2", "-s 80x60", "-vf setsar=1"]
    parts = [write(tmp_path / "part.h264", f"{CLIP} {change} -bf {reordered}").read_bytes() for change in changes]
    parts.insert(3, write(tmp_path / "turned.h264", f"-i {tmp_path / 'part.h264'} -c copy {turn}").read_bytes())
    path = (
        write(tmp_path / "a.mp4", "-f h264 -r 2 -i - -c copy -aspect 4/3", b"".join(parts))
        if suffix == "mp4"
        else b"".join(parts)
    )
    shapes = [(120, 160), (120, 320), (60, 80), (160, 120), (120, 160)]
    assert [frame.pixels.shape[:2] for frame in read_frames(path, fps=None)] == [s for s in shapes for _ in range(6)]


def test_the_containers_shape_overrules_the_frames(tmp_path):
    path = write(tmp_path / "b.mkv", f"-i {write(tmp_path / 'a.mkv', CLIP)} -c copy -aspect 2")
    assert next(read_frames(path)).pixels.shape == (120, 240, 3)
