import json

import pytest
from support import scenes, write_video

WORDS = ("red", "grey", "blue", "white")  # tokens that the tiny model's frozen head can favour


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """A JSONL file of four videos, each with its own one-word answer."""
    folder = tmp_path_factory.mktemp("data")
    (folder / "clips").mkdir()
    rows = [{"video": f"clips/{word}.mp4", "question": "Which?", "answer": word} for word in WORDS]
    for seed, row in enumerate(rows):
        write_video(folder / row["video"], scenes(2, 3, 2, seed=seed), rate=1)
    (folder / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "train.jsonl"
