"""Whatever reads users' or models' text takes linear time.

At this length, linear work takes hundredths of a second of the processor's time and quadratic work a minute or more.
"""

import time
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from videoscaffold.processing.data.examples import to_chat
from videoscaffold.processing.data.labels import choice_of, options_of, without_labels
from videoscaffold.processing.media.subtitles import read_subtitles
from videoscaffold.processing.replies import parse_choice, parse_count, parse_spans

CHARACTERS, MAX_SECONDS = 100_000, 5
PIECES = [*" \n1aA.,:-<{[('\"\\&", "answer", "option", "<v ", "<rt", "<i.", "{\\", "\\'", "0:01", "\n\nNOTE"]
CUE = "WEBVTT\n\n00:01.000 --> 00:02.000\n"

READERS = {
    "replies": lambda text, _: (parse_choice(text, ["dog", "cat"]), parse_count(text), parse_spans(text)),
    "options": lambda text, _: without_labels(options_of({text: 1, "options": f"[{text}|{text}"})),
    "answer": lambda text, _: choice_of(text, ["dog", "cat"]),
    "chat": lambda text, _: to_chat({"video": "v", "messages": [{"role": "user", "content": f"x{text}"}]}),
    "subtitles": lambda text, path: (path.write_text(CUE + text), read_subtitles(path)),
}


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=10)
@given(st.sampled_from(["", *PIECES]), st.lists(st.sampled_from(PIECES), min_size=1, max_size=2).map("".join))
@example("answer", " ")
@example("", "1")
@example("", "\\'")
@example("", "<v ")
def test_a_repeated_piece_is_read_in_linear_time(tmp_path_factory, name, opening, piece):
    start = time.process_time()
    with suppress(ValueError):
        READERS[name](opening + piece * (CHARACTERS // len(piece)) + "_x", tmp_path_factory.getbasetemp() / "long.vtt")
    assert time.process_time() - start < MAX_SECONDS
