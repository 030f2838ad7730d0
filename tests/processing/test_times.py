import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from videoscaffold.processing.times import Window, clock, to_seconds, window_between
from videoscaffold.processing.wording import sought_in, window_in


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
        ("Compare the scenes at 0:10 and 0:50.", Window(10, 51)),
        ("Who is in the first 30 seconds?", Window(0, 30)),
        ("What happened in the last minute?", Window(-60)),
        ("What happens after 3:00?", Window(180)),
        ("How does the dough look after ten minutes?", Window(600)),
        ("Who is there after 0:10 and before 0:20?", Window(10, 20)),
        ("What is at 1 minute 30?", instant(90)),
        ("What happened in the last few seconds?", Window(-5)),
        ("How does the video begin?", instant(0)),
        ("Who is there towards the end?", instant(math.inf)),
        ("What is at the end of the table?", Window()),
        ("Is it brighter at the start than at the end?", Window()),
        ("Which of the following animals is shown?", Window()),
        ("Who is looking after the baby?", Window()),
        ("Does the cat come before or after the dog?", Window()),
        ("What happens in the 8th second?", Window(7, 8)),
        ("Watch closely before answering. What colour is the dog?", Window()),
        ("Describe the video. Put a title at the end.", Window()),
        ("Who won at the 100m race?", Window()),
        ("Where is the dog now compared to the beginning?", Window()),
        ("What is happening now?", instant(math.inf)),
        ("What's on screen at the moment?", instant(math.inf)),
        ("Currently, who is there?", instant(math.inf)),
        ("Who is in the latest frame?", instant(math.inf)),
        ("Now, what colour is the dog?", Window()),
        ("What has happened up to now?", Window()),
        ("What is he holding at the moment when the bell rings?", Window()),
        ("Does the clock show 2:30?", Window()),
        ("Who arrives at 2:30 pm?", Window()),
        ("Is he looking at a second dog?", Window()),
        ("Is this from the 90s?", Window()),
        ("What is he doing at 3 metres from the wall?", Window()),
    ],
)
def test_windows_in_questions(question, window):
    assert window_in(question) == window


@pytest.mark.parametrize(
    ("question", "sought"),
    [
        ("When does the dog appear?", ("the dog", None)),
        ("At what point in the video do we see a red car?", ("a red car", None)),
        ("Tell me, when is the man opening the door?", ("the man opening the door", None)),
        ("How far into the clip does it rain?", ("it rain", None)),
        ("When the dog jumps, what does she do?", None),
        ("What does he do when is it dark?", None),
        ("When does the dog last appear after 2:30?", ("the dog", "last")),
        ("When does the dog appear, and what colour is it?", None),
        ("What time does the clock show?", None),
        ("What time is it on the clock?", None),
    ],
)
def test_questions_that_ask_when(question, sought):
    assert sought_in(question) == sought


@given(st.integers(0, 400_000))
def test_clock_times_read_back(tenths):
    assert to_seconds(clock(tenths / 10)) == pytest.approx(tenths / 10)


@pytest.mark.parametrize(("start", "end"), [(5, 5), (-1, None), ("soon", None), (math.nan, 3)])
def test_bad_windows_are_refused(start, end):
    with pytest.raises(ValueError, match="must"):
        window_between(start, end)
