from typing import NamedTuple

import pytest
import torch
from support import pushed, scenes
from transformers import pipeline

from videoscaffold.modeling_videoscaffold.memory.spoken import asides
from videoscaffold.modeling_videoscaffold.memory.track import TRACKS, Clue, Track
from videoscaffold.modeling_videoscaffold.memory.watching import STORED_SHARE
from videoscaffold.modeling_videoscaffold.memory.words import coverage
from videoscaffold.modeling_videoscaffold.prompt import quoted
from videoscaffold.processing.media.subtitles import Line

SMELL_BYTES = 10_000


def test_rare_words_count_for_more_and_common_ones_for_nothing():
    texts = ["the door is red", "a door", "the passwords", "what is the", 'version 4.5.2 "OR', "4 of 5, and 2"]
    shares = coverage(texts, ["What is the door's password?", '4.5.2 " *'])
    assert (shares[:, 0].argsort(descending=True, stable=True).tolist()[:3], float(shares[3, 0])) == ([2, 0, 1], 0)
    assert shares[:, 1].tolist() == [0, 0, 0, 0, 1, 0]


def test_an_excerpt_is_bounded_and_near():
    lines = [Line(t, t + 1, f"line {t} " + "x" * 500) for t in range(100)]
    text = quoted(asides(lines, [50.5]))
    assert "line 50" in text
    assert "line 45" not in text
    assert len(text) < 2200


class Smell(NamedTuple):
    seconds: float
    name: str


@pytest.fixture
def smells():
    class SmellTrack(Track):
        source, takes, share = "smells", Smell, 1 / 2
        smells = ()

        @property
        def size_bytes(self):
            return SMELL_BYTES * len(self.smells)

        def add(self, watcher, items, limit_bytes):
            self.smells = [*self.smells, *items]
            self.forget(limit_bytes)

        def search(self, search):
            found = (smell for smell in self.smells if smell.name in search.question.stem)
            return [Clue(t, t + 1, self.source, 1.0, t, f"It smells of {name}.") for t, name in found]

        def forget(self, limit_bytes):
            self.smells = self.smells[max(0, len(self.smells) - int(limit_bytes // SMELL_BYTES)) :]

        def pack(self):
            return {"names": [s.name for s in self.smells]}, {"times": torch.tensor([s.seconds for s in self.smells])}

        def unpack(self, data, tensors):
            self.smells = list(map(Smell, tensors["times"].tolist(), data["names"], strict=False))

    yield
    TRACKS.pop("smells", None)


def test_a_new_track_is_searched_quoted_and_saved(qa, smells, hints, prompts, tmp_path):
    stream = pushed(qa, scenes(20, 20))
    stream.add([Smell(7, "smoke"), Smell(31, "roses")])
    stream.save(tmp_path)
    for asked in (stream, qa.resume(tmp_path)):
        assert asked.ask("Why roses?")["evidence"][0] == {
            "start": 31,
            "end": 32,
            "source": "smells",
            "text": "It smells of roses.",
        }
        assert "Smells:\n[0:31] It smells of roses.\n" in prompts[-1]
        assert ("Frame from 00:31" in prompts[-1], "smoke" in prompts[-1]) == (True, False)
        assert {"start": 7, "end": 8, "score": 1, "source": "smells", "text": "It smells of smoke."} in asked.locate(
            "smoke"
        )
    del TRACKS["smells"]
    with pytest.raises(ValueError, match="holds a track of smells"):
        qa.resume(tmp_path)


def test_a_new_track_shares_the_budget_with_the_pictures(load, processor, smells):
    stream = pipeline("video-qa", model=load(memory_budget_mb=1), processor=processor).watch(scenes(*[2] * 100))
    before = stream.memory
    stream.add([Smell(seconds, "smoke") for seconds in range(200)])
    after = stream.memory
    assert [smell.seconds for smell in after.tracks["smells"].smells] == list(range(150, 200))
    assert not before.tracks["smells"].smells
    assert len(after.pictures.moments) < len(before.pictures.moments)
    assert sum(track.size_bytes for track in after.tracks.values()) <= STORED_SHARE * 1e6
