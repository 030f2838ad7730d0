import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import SAMPLE, scenes, write_video

from videoscaffold.caching import Cache
from videoscaffold.cli import main
from videoscaffold.processing import Video


@pytest.fixture
def run(checkpoint, capsys):
    def run(*words):
        main([*map(str, words), "--model", checkpoint, "--json"])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def test_json_stands_alone_and_progress_apart_for_a_piped_video(qa, checkpoint):
    words = [
        sys.executable,
        "-m",
        "videoscaffold",
        "ask",
        "-",
        "Which?",
        "--options",
        "a",
        "b",
        "--model",
        checkpoint,
        "--json",
    ]
    done = subprocess.run(words, input=Path(SAMPLE).read_bytes(), capture_output=True, check=True)
    assert json.loads(done.stdout) == qa(SAMPLE, "Which?", ["a", "b"])
    assert b"Watching" in done.stderr


@pytest.mark.parametrize("name", ["gone.mp4", "empty.mp4"])
def test_a_bad_file_is_named_before_a_model_is_loaded(tmp_path, name):
    (tmp_path / "empty.mp4").touch()
    with pytest.raises(SystemExit, match=name):
        main(["ask", str(tmp_path / name), "Who?", "--model", str(tmp_path)])


def test_locate_and_events_print_the_python_result_also_from_a_saved_stream(qa, run, tmp_path):
    stream, saved = qa.watch(SAMPLE), tmp_path / "a.safetensors"
    assert run("events", SAMPLE, "--level", 2, "--save", saved) == [stream.events(2)]
    assert run("locate", saved, "a cat") == [stream.locate("a cat")]


def test_the_prompt_survives_a_bad_question(qa, run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("Who? A. x B. y\n\n+\n+Why? A. p B. q\n"))
    stream = qa.watch(SAMPLE)
    assert run("ask", SAMPLE) == [stream.ask("Who? A. x B. y"), stream.ask("Why? A. p B. q", follow_up=True)]


@pytest.mark.parametrize("words", [["-m", "videoscaffold"], [Path(sys.executable).with_name("videoscaffold")]])
def test_help_imports_no_torch(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *words, "ask", "--help"], capture_output=True, check=True
    )
    assert b"--options" in done.stdout
    assert b"torch" not in done.stderr


def test_a_file_is_watched_once_until_it_changes_and_the_cache_is_bounded(run, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDEOSCAFFOLD_CACHE_MB", "100")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path)
    cache, watched, frames = Cache("watched"), [], Video.__iter__
    kept = cache.folder
    monkeypatch.setattr(Video, "__iter__", lambda video: watched.append(video) or frames(video))
    video = write_video(tmp_path / "a.mp4", scenes(3, 3), rate=1)
    assert (run("events", video), len(watched)) == (run("events", video), 1)
    assert (len(run("events", video, "--no-cache")), len(run("events", video, "--fps", 0.5)), len(watched)) == (1, 1, 3)
    write_video(video, scenes(3, 3, 3), rate=1)
    assert len(run("events", video)[0]) == 3

    newest = max(kept.iterdir(), key=lambda file: file.stat().st_mtime_ns)
    cache.trim(1.1 * newest.stat().st_size)
    assert list(kept.iterdir()) == [newest]
    newest.write_bytes(b"damaged")
    assert len(run("events", video)[0]) == 3
    main(["cache", "--clear"])
    assert not list(kept.iterdir())


def test_a_second_command_reads_no_frame_again(run, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDEOSCAFFOLD_CACHE_MB", "100")
    words = ("ask", write_video(tmp_path / "a.mp4", scenes(3, 3), rate=1), "Which?", "--options", "red", "blue")
    first = run(*words)
    monkeypatch.setattr("videoscaffold.modeling_videoscaffold.backbone.wrapper.Wrapper.look", None)
    assert run(*words) == first
