"""What the memory works out by itself: premises, steps, passers and outlines."""

import math
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from made_up import AXES, MEANINGS, spans, times
from support import DOWN, LEFT, RIGHT, UP
from torch.nn import functional as F

from videoscaffold.modeling_videoscaffold.events.keyframes import Look
from videoscaffold.modeling_videoscaffold.events.timed import Crop, Event
from videoscaffold.modeling_videoscaffold.memory.matching import View
from videoscaffold.modeling_videoscaffold.retrieval.evidence import Turn
from videoscaffold.modeling_videoscaffold.retrieval.outline import PARTS, parts
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.motion.courses import agreement, course_in, course_of, in_words
from videoscaffold.processing.motion.passages import Step
from videoscaffold.processing.questions import Question
from videoscaffold.processing.replies import is_denial
from videoscaffold.processing.times import Window


def path(start, heading, seconds=4):
    corners = ([0.45 + way * 0.1 * (step - 2) for way in heading] for step in range(5))
    return [Step(start + seconds * i / 4, (x, y, x + 0.1, y + 0.1), 0.01) for i, (x, y) in enumerate(corners)]


def seeing(gatherer, *seen):
    """Its reader says yes where a question holds one of these words."""
    gatherer.reader.is_discerning = lambda _: True
    gatherer.reader.odds_of = lambda _, text: 4.0 if any(word in text for word in seen) else -4.0
    return gatherer


def favourite(evidence):
    return int(torch.tensor(evidence.leaning).argmax())


@pytest.fixture
def street(remembered):
    """A still camera, past which a thing comes every ten seconds."""

    def street(*passers):
        gatherer = remembered(10 * len(passers) + 10)
        gatherer.memory.crops.crops = [
            Crop(t + 2.5, t + 3.5, (), b"", Look(AXES[kind], AXES[kind][:0]), True, (t, t + 4), path(t, heading))
            for t, (kind, heading) in zip(range(5, 999, 10), passers, strict=False)
        ]
        return gatherer

    return street


@pytest.fixture
def one_shot(remembered):
    """Steps of six seconds in one scene, each with a little of its own thing."""
    gatherer = remembered(6, 6, 6, 6)
    for place, moment in enumerate(moments := gatherer.memory.pictures.moments):
        look = F.normalize(AXES[20] + 0.03 * moment.embedding)
        moments[place] = replace(moment, look=Look(look, look))
    gatherer.tree[0][:] = [replace(event, summary=AXES[20]) for event in gatherer.tree[0]]
    return seeing(gatherer, "thing")


def test_a_false_premise_is_denied_and_cites_nothing(remembered, gather):
    gatherer = seeing(remembered(20, 3, 20), "boy")
    denied, answered = (gather(gatherer, things=things) for things in (("boy", "kite"), ("boy",)))
    assert (denied.is_found, denied.answer, denied.cited) == (False, "I did not find any kite in the video.", [])
    assert (answered.is_found, answered.answer) == (True, None)
    with_options = gather(gatherer, options=("red", "blue"), things=("kite",))
    assert (with_options.is_found, with_options.finding) == (False, "")


def test_a_plain_match_or_a_reader_that_fails_the_controls_denies_nothing(remembered, gather):
    assert gather(seeing(remembered(20, 3, 20)), things=("thing1",)).is_found
    assert gather(remembered(20, 3, 20), things=("kite",)).is_found


def test_a_denial_speaks_only_of_what_was_searched(remembered, gather):
    holed, live = seeing(remembered(20, 3, 20, forgotten=[1])), seeing(remembered(20, 3, 20))
    live.memory.pictures.is_live = True
    asked = ((holed, None), (live, None), (live, Window(5, 15)))
    denials = [gather(gatherer, things=("kite",), window=window).answer for gatherer, window in asked]
    assert [denial.removeprefix("I did not find any kite ") for denial in denials] == [
        "in what I remember. Between 0:20 and 0:23, 3 s are forgotten.",
        "in the video so far.",
        "between 0:05 and 0:15.",
    ]
    assert all(map(is_denial, denials))
    assert gather(holed, "Is there a kite?", wanted="polar").forgotten == [(20, 23)]


def test_an_absent_thing_does_not_get_another_s_times(remembered):
    gatherer = seeing(remembered(20, 3, 20), "dog")
    found = [gatherer.locate("a pet, thing1", None, 5, [thing])[0] for thing in ("dog", "cat")]
    assert [[clue[:2] for clue in clues] for clues in found] == [[(20, 23)], []]


def test_one_picture_can_prove_a_yes(remembered, gather):
    gatherer = seeing(remembered(40))
    gatherer.reader.odds_of = lambda shown, _: 3.0 if len(shown.moments) == 1 else -3.0
    assert len(times(gather(gatherer, wanted="polar", things=("thing0",)))) == 1


def test_a_step_is_found_inside_one_scene(one_shot, gather):
    assert one_shot.locate("thing2", None, 5)[0][0][:2] == (11.5, 17.5)
    for intent, option in (("after", 3), ("before", 1)):
        assert favourite(gather(one_shot, "thing2", intent, options=range(4))) == option
    orders = ("thing2, thing0, thing1", "thing0, thing1, thing2", "thing1, thing0, thing2")
    assert favourite(gather(one_shot, options=orders)) == 1
    assert not gather(one_shot, options=("thing0, thing1", "thing2, thing3")).leaning


def test_passers_are_counted_by_kind_and_by_way(street, gather):
    gatherer = street((1, RIGHT), (2, RIGHT), (1, LEFT), (1, RIGHT))
    evidence = gather(gatherer, "thing1", options=("one", "2", "3 cars"), wanted="tally", things=("thing1",))
    assert (evidence.answer, favourite(evidence)) == ("I counted 3.", 2)
    assert spans(evidence) == [(5, 9), (25, 29), (35, 39)]
    assert gather(gatherer, "from left to right: thing1", wanted="tally").answer == "I counted 2."
    gatherer.memory.crops.forgotten_seconds = 3
    assert gather(gatherer, "thing1", wanted="tally").answer == "I counted at least 3."
    assert "Between 0:00 and 0:03" in gather(seeing(gatherer), things=("kite",)).answer


def test_the_passer_that_is_meant_is_shown_as_its_crop(street, gather):
    gatherer = street((1, RIGHT), (2, UP), (3, LEFT), (1, DOWN))
    asked = (("thing2", "plain"), ("thing2", "after"), ("thing2", "before"), ("thing1", "last"))
    found = [gather(gatherer, text, intent, things=(text,)) for text, intent in asked]
    assert list(map(times, found)) == [[17.5], [27.5], [7.5], [37.5]]
    assert all(isinstance(evidence.moments[0], Crop) for evidence in found)
    assert gather(gatherer, "thing3", "when", things=("thing3",)).answer == "From 0:25 to 0:29."
    assert favourite(gather(gatherer, "Which of these came last?", "last", options=(2, 3))) == 1
    assert gather(gatherer, "thing0", things=("thing0",)).basis == "overview"


def test_a_passer_s_way_answers_which_way(street, gather):
    ways = ("To the right", "From right to left", "Towards the camera")
    evidence = gather(street((1, RIGHT), (2, LEFT)), "thing2", options=ways, wanted="course", things=("thing2",))
    assert (evidence.answer, favourite(evidence)) == ("It moves from right to left.", 1)
    earlier = [Turn(Question("Is there a thing2"), "Yes.", evidence.basis, evidence.clues, "thing2")]
    followed = gather(street((1, RIGHT), (2, LEFT)), "Which way?", wanted="course", earlier=earlier, follows=True)
    assert followed.answer == evidence.answer


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("Left to right", RIGHT),
        ("Left", LEFT),
        ("In at the top, out at the bottom", DOWN),
        ("It came from the right", LEFT),
    ],
)
def test_a_way_in_words_agrees_with_a_path(text, heading):
    assert agreement(course_in(text), course_of(path(0, heading))) == pytest.approx(1)
    assert not any(course_in("Who throws away the red top, right?"))
    assert in_words(course_of(path(0, (0, 0)))) == "very little"


@given(st.lists(st.integers(1, 90), min_size=1, max_size=60))
def test_an_outline_s_parts_are_few_whole_events_that_cover_the_video(lengths):
    edges = [sum(lengths[:index]) for index in range(len(lengths) + 1)]
    events = [Event(start, end, (1,), start, *AXES[:3]) for start, end in pairwise(edges)]
    found = parts([events, events[::3]], View((), 0, edges[-1]))
    assert len(found) <= PARTS
    assert [0, *(end for _, end in found)] == [*(start for start, _ in found), edges[-1]]
    assert all(start < end and start in edges for start, end in found)


def test_an_outline_has_times_and_drops_what_the_frames_do_not_bear_out(remembered, hints, monkeypatch):
    gatherer, hints["Sum up"] = remembered(10, 10, 10, looks=[0, 1, 1]), Hint("whole", wanted="outline")
    gatherer.reader.captions = lambda *_: ["A thing0, with a thing9.", "A thing1.", "A thing7."]
    for index in (0, 1):
        monkeypatch.setitem(MEANINGS, f"thing{index}.", AXES[index])
    assert gatherer.gather(Question("Sum up")).answer == "0:00-0:10 A thing0.\n0:10-0:30 A thing1."
    monkeypatch.setattr(gatherer.reader.config, "has_lora", True, raising=False)
    assert gatherer.gather(Question("Sum up")).answer is None


def test_a_taste_for_the_first_letter_cancels_out(model, processor):
    reader, question = model.model.reader(processor), Question("Which?", ("red", "green", "blue", "pink"))
    reader.weigh = lambda chat, _, options: torch.tensor([1.0, 0, 0, 0]) + 0.7 * torch.eye(4)[options.index("green")]
    chat = [{"role": "user", "content": [{"type": "text", "text": question.prompt}]}]
    assert (
        int(reader.chances(chat, question).argmax()),
        math.isclose(reader.chances(chat, question).sum(), 1, rel_tol=1e-6),
    ) == (1, True)
    assert int(reader.chances(chat, replace(question, options=("red", "green", "A and B", "pink"))).argmax()) == 0
