import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoscaffold.processing.english import window_in
from videoscaffold.processing.times import Window, clock, to_seconds, window_between


def instant(seconds):
    return Window(seconds, is_instant=True)


@pytest.mark.parametrize(
    ("question", "window"),
    [
        ("What is shown at 2:30?", instant(150)),
        ("Around 1:02:03, who speaks?", instant(3723)),
        ("What is there at the 45-second mark?", instant(45)),
        ("what happens at 2m30s", instant(150)),
        ("What do we see two minutes and 5 seconds into the clip?", instant(125)),
        ("What was there 10 seconds ago?", instant(-10)),
        ("What happens between 1:00 and 1:20?", Window(60, 80)),
        ("Describe 0:05-0:09.", Window(5, 9)),
        ("Summarise from 10 to 20 minutes", Window(600, 1200)),
        ("Compare the scenes at 0:10 and 0:50.", Window(10, 51, marks=(10, 50))),
        ("What is shown 3 seconds before the end?", instant(-3)),
        ("What is shown before the last 5 seconds?", Window(0, -5)),
        ("Who is in the first 30 seconds?", Window(0, 30)),
        ("What happened in the last minute?", Window(-60)),
        ("What happens after 3:00?", Window(180)),
        ("How does the dough look after ten minutes?", Window(600)),
        ("Who is there after 0:10 and before 0:20?", Window(10, 20)),
        ("What is at 1 minute 30?", instant(90)),
        ("What happened in the last few seconds?", Window(-5)),
        ("What is at the end of the table?", None),
        ("Is it brighter at the start than at the end?", None),
        ("Which of the following animals is shown?", None),
        ("Who is looking after the baby?", None),
        ("Does the cat come before or after the dog?", None),
        ("What happens in the 8th second?", Window(7, 8)),
        ("Watch closely before answering. What colour is the dog?", None),
        ("Describe the video. Put a title at the end.", None),
        ("Who won at the 100m race?", None),
        ("Where is the dog now compared to the beginning?", None),
        ("Now, what colour is the dog?", None),
        ("What has happened up to now?", None),
        ("What is he holding at the moment when the bell rings?", None),
        ("Does the clock show 2:30?", None),
        ("Who arrives at 2:30 pm?", None),
        ("Is he looking at a second dog?", None),
        ("Is this from the 90s?", None),
        ("What is he doing at 3 metres from the wall?", None),
    ],
)
def test_windows_in_questions(question, window):
    assert window_in(question.lower()) == window


@given(st.integers(0, 400_000))
def test_clock_times_read_back(tenths):
    assert to_seconds(clock(tenths / 10)) == pytest.approx(tenths / 10)


@pytest.mark.parametrize(("start", "end"), [(5, 5), (-1, None), ("soon", None), (math.nan, 3)])
def test_bad_windows_are_refused(start, end):
    with pytest.raises(ValueError, match="must"):
        window_between(start, end)
