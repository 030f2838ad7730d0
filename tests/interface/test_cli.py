import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import SAMPLE

from videoscaffold.cli import main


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
