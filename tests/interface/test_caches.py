import errno
import gc
import multiprocessing
import os
import shutil
import subprocess
import sys
import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from support import pictures_of, placed, scenes, write_video
from torch.testing import assert_close

from videoscaffold import identity
from videoscaffold.caching import Cache
from videoscaffold.cli import cache as command
from videoscaffold.cli import main
from videoscaffold.identity import digest
from videoscaffold.processing import Video
from videoscaffold.train import VideoCache, VideoCollator

pytestmark = pytest.mark.filterwarnings("ignore::videoscaffold.UntrainedInterfaceWarning")


@pytest.fixture(autouse=True)
def assets(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path / "assets")
    monkeypatch.setenv("VIDEOSCAFFOLD_CACHE_MB", "1")
    monkeypatch.setenv("VIDEOSCAFFOLD_TRAINING_CACHE_MB", "1")
    return tmp_path / "assets"


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "a.mp4", scenes(3, 3), rate=1)


@pytest.fixture(scope="module")
def frozen(load):
    return load().requires_grad_(False)


@pytest.fixture(params=["watched", "training"])
def seconds(request, qa, frozen, processor):
    """A video's length, as read through one of the caches."""
    if request.param == "watched":
        return lambda path: command.watch(qa, path).seconds
    return lambda path: pictures_of(frozen, processor, VideoCache(None, frozen).fetch(Video(path))).end_seconds


@contextmanager
def full_disk():
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def write(file, data):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)


def keep(cache, key, size):
    cache.keep(digest(key), lambda file: write(file, bytes(size)))


def test_a_full_disk_costs_only_the_entry(seconds, video, assets):
    with pytest.warns(UserWarning, match="Cannot write to the cache"), full_disk():
        found = seconds(video)
    assert (found, list(assets.glob("*/*/default/*"))) == (6, [])


def test_a_cache_that_cannot_be_made_costs_nothing(seconds, video, assets):
    assets.write_text("in the way")
    with pytest.warns(UserWarning, match="Cannot write to the cache"):
        assert seconds(video) == 6


def test_saving_on_a_full_disk_keeps_the_older_file(qa, video, tmp_path):
    stream, file = qa.watch(video), tmp_path / "saved" / "a.safetensors"
    stream.save(file)
    before = file.read_bytes()
    with pytest.raises(OSError, match=r"a\.safetensors'") as caught, full_disk():
        stream.save(file)
    assert (caught.value.errno, file.read_bytes(), list(file.parent.iterdir())) == (errno.EFBIG, before, [file])


def test_a_file_replaced_while_it_is_read_is_not_kept(seconds, video, tmp_path, assets, monkeypatch):
    other, frames = write_video(tmp_path / "b.mp4", scenes(2, seed=1), rate=1), Video.__iter__
    monkeypatch.setattr(Video, "__iter__", lambda self: other.replace(video) and frames(self))
    assert (seconds(video), files(assets)) == (2, set())


@pytest.mark.filterwarnings("always:a library")
def test_a_library_s_warning_keeps_no_file_out(seconds, video, assets, monkeypatch):
    frames = Video.__iter__
    monkeypatch.setattr(Video, "__iter__", lambda self: warnings.warn("a library", stacklevel=1) or frames(self))
    assert (seconds(video), bool(files(assets))) == (6, True)


def test_a_video_given_as_bytes_is_kept(frozen, video, assets):
    first, second = (VideoCache(None, frozen).fetch(Video(source)) for source in (video.read_bytes(), video))
    assert (first.archive.name, len(files(assets))) == (second.archive.name, 1)


def test_frames_that_another_release_decoded_are_not_used(seconds, video, monkeypatch):
    decoded, frames = [], Video.__iter__
    monkeypatch.setattr(Video, "__iter__", lambda self: decoded.append(self) or frames(self))
    assert (seconds(video), seconds(video), len(decoded)) == (6, 6, 1)
    monkeypatch.setattr(identity, "FRAMES_VERSION", 1)
    assert (seconds(video), len(decoded)) == (6, 2)


@pytest.mark.parametrize("harm", [os.unlink, lambda file: os.truncate(file, file.stat().st_size - 1)])
def test_entries_lost_in_mid_use_change_nothing(frozen, processor, video, assets, harm):
    rows = [{"video": str(video), "question": "Which?", "answer": "red"}]
    collator = VideoCollator(processor, cache=VideoCache(None, frozen))
    expected, batch = frozen(**placed(collator(rows))).logits, collator(rows)
    assert len(list(map(harm, files(assets)))) > 2
    assert_close([frozen(**placed(batch)).logits, frozen(**placed(collator(rows))).logits], [expected] * 2)


def test_workers_that_evict_each_other_s_entries_change_nothing(frozen, processor, tmp_path):
    paths = [write_video(tmp_path / f"{seed}.mp4", scenes(2, 2, seed=seed), rate=1) for seed in range(4)]
    rows, cache = (
        [{"video": str(path), "question": "Which?", "answer": "red"} for path in paths],
        VideoCache(None, frozen),
    )
    cache.cache.limit_bytes = 1.5 * len(cache.fetch(Video(paths[0])).frames)
    loader = torch.utils.data.DataLoader(rows * 2, collate_fn=VideoCollator(processor, cache=cache), num_workers=2)
    expected = [frozen(**placed(VideoCollator(processor)([row]))).logits for row in rows]
    assert_close([frozen(**placed(batch)).logits for batch in loader], expected * 2, atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_does_not_hang_on_its_parent_s_decoders(video):
    worker = multiprocessing.get_context("fork").Process(target=gc.collect)
    gc.disable()
    try:
        assert len(list(Video(video))) == 6
        worker.start()
    finally:
        gc.enable()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0


def test_the_least_recently_used_go_and_one_too_large_displaces_none():
    cache = Cache("training")
    for age, key in enumerate("abc"):
        keep(cache, key, 300_000)
        os.utime(cache.use(digest(key)), (age, age))
    cache.use(digest("a"))
    keep(cache, "d", 300_000)
    keep(cache, "huge", 1_000_001)
    assert {file.stem for file in files(cache.folder)} == set(map(digest, "acd"))
    for key in range(150):
        keep(cache, key, 10_000)
        assert sum(file.stat().st_size for file in files(cache.folder)) <= 1e6


def test_half_of_the_disk_s_room_is_left(monkeypatch):
    cache = Cache("training")
    used = lambda: sum(size for _, size, _ in cache.entries())  # noqa: E731
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000 - used()))
    for key in range(20):
        keep(cache, key, 10_000)
    assert used() == 40_000


def test_the_command_counts_and_clears_all_that_is_ours_and_nothing_else(tmp_path, assets, capsys):
    caches = [Cache("watched"), Cache("training"), Cache("training", tmp_path / "mine")]
    theirs = {tmp_path / "mine" / f"{digest(1)}.safetensors", caches[2].folder / "model.safetensors"}
    for file in theirs:
        write(file, b"precious")
    mode = (tmp_path / "mine").stat().st_mode
    for cache in caches:
        keep(cache, "a", 10)
        write(cache.folder / f".{digest('b')}.safetensors.k_1ll3d" / ".tmpAbc", bytes(10**6))
        write(cache.folder / ("0" * 24) / "video_1.0" / "frames.safetensors", bytes(10**6))
        assert cache.folder.stat().st_mode & 0o777 == 0o700
    main(["cache"])
    assert capsys.readouterr().out.splitlines()[:-1] == [f"{cache.folder}: 2 MB of at most 1 MB" for cache in caches]
    main(["cache", "--clear"])
    assert (files(tmp_path), (tmp_path / "mine").stat().st_mode) == (theirs, mode)


def test_the_command_imports_no_torch(assets):
    words = [sys.executable, "-X", "importtime", "-m", "videoscaffold", "cache", "--clear"]
    done = subprocess.run(words, env=os.environ | {"HF_ASSETS_CACHE": str(assets)}, capture_output=True, check=True)
    assert (done.stdout.count(b" MB of"), b"torch" in done.stderr) == (3, False)
