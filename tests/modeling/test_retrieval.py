"""Gathering from a made-up memory."""

import pytest
from made_up import spans, times

from videoscaffold import ForgottenError
from videoscaffold.modeling_videoscaffold.memory.matching import FrameCounts
from videoscaffold.modeling_videoscaffold.memory.track import Clue
from videoscaffold.modeling_videoscaffold.retrieval.evidence import Turn
from videoscaffold.processing.hints import Hint
from videoscaffold.processing.questions import Question
from videoscaffold.processing.times import Window


def test_a_pointed_question_reads_only_its_scene(remembered, gather):
    evidence = gather(remembered(30, 3, 30), "thing1")
    assert (times(evidence), spans(evidence)) == ([30, 32], [(30, 33)])
    assert times(gather(remembered(30, 3, 30, pointed=1), "thing1")) == [30]


def test_two_matches_share_the_frames_best_first(remembered, gather):
    assert spans(gather(remembered(20, 3, 20, 3), "both")) == [(43, 46), (20, 23)]


def test_a_question_that_points_nowhere_gets_every_scene_however_short(remembered, gather):
    read = times(gather(remembered(500, 2, 9, 300, 1)))
    assert len(read) == 12
    assert all(any(start <= t < end for t in read) for start, end in [(0, 500), (500, 502), (502, 511), (811, 812)])


def test_a_short_clip_is_read_from_end_to_end(remembered, gather):
    assert times(gather(remembered(8), "thing0")) == [0, 2, 5, 7]


def test_a_follow_up_keeps_the_frames_of_the_question_before_and_another_question_does_not(remembered, gather):
    gatherer, earlier = remembered(20, 2, 20, 2), [Turn(Question("thing1"), "yes")]
    assert times(gather(gatherer, "thing3", earlier=earlier, follows=True)) == [20, 21, 42, 43]
    assert times(gather(gatherer, "what?", earlier=earlier, follows=True)) == [20, 21]
    unrelated = gather(gatherer, "thing3", earlier=earlier)
    assert (times(unrelated), unrelated.stands_alone) == ([42, 43], True)


def test_when_it_appears_asks_for_the_subject_of_the_turn_before(remembered, gather):
    earlier = [Turn(Question("thing1"), "yes")]
    assert gather(remembered(20, 2, 20), "it", "when", earlier=earlier, follows=True).answer == "From 0:20 to 0:22."


def test_after_and_before_read_the_subject_s_edge_and_its_neighbour(remembered, gather):
    assert times(gather(remembered(20, 3, 2, 20), "thing1", "after")) == [22, 23, 24, 25]
    assert times(gather(remembered(20, 3, 2, 20), "thing1", "before")) == [14, 17, 19, 20]


def test_a_neighbour_that_shows_no_option_is_passed_over(remembered, gather):
    assert times(gather(remembered(3, 30, 3, 3, 3), "thing0", "after", (3, 2, 4))) == [33, 35]


def test_first_and_last_are_among_the_options_and_without_a_direction_each_is_read(remembered, gather):
    found = [gather(remembered(*[5] * 6), intent=intent, options=(3, 1, 4)) for intent in ("first", "last", "plain")]
    assert list(map(times, found)) == [[5, 9], [20, 24], [5, 15, 20]]
    assert {evidence.basis for evidence in found} == {"ordered"}


def test_each_separate_sighting_is_counted(remembered, gather):
    evidence = gather(remembered(4, 4, 2, 2, 9, 3, looks=[1, 0, 1, 1, 2, 1]), "thing1", "count")
    assert spans(evidence) == [(0, 4), (8, 12), (21, 24)]
    assert "view 3 (three) separate times" in evidence.finding


def test_edges_and_order_hold_inside_a_given_window(remembered, gather):
    edges = [gather(remembered(40), intent=intent, window=Window(10, 20)) for intent in ("start", "end")]
    assert list(map(times, edges)) == [[10, 11, 12], [17, 18, 19]]
    gatherer = remembered(3, 20, 3, 20, looks=[1, 0, 1, 2])
    assert times(gather(gatherer, "thing1", "after", window=Window(10))) == [25, 26, 28, 31]


def test_the_second_event_is_found_from_either_end(remembered, gather):
    gatherer = remembered(5, 5, 5, 5)
    assert times(gather(gatherer, "What comes after the opening scene?", "after")) == [5, 6, 7]
    assert times(gather(gatherer, "What comes before the last scene?", "before")) == [12, 13, 14]


def test_a_rare_match_is_read_beside_an_option_that_resembles_the_background(remembered, gather):
    assert spans(gather(remembered(20, 3, 20, 3, 2), options=("background", "faint")))[:2] == [(20, 23), (46, 48)]


def test_a_hint_that_finds_nothing_or_is_doubted_loses_no_evidence(remembered, gather):
    gatherer = remembered(20, 3, 20)
    assert times(gather(gatherer, intent="after")) == times(gather(gatherer))
    assert times(gather(gatherer, "thing1", "end", is_sure=False)) == [20, 22, 40, 41, 42]


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        ({"window": Window(26, is_instant=True)}, r"at 0:26 \(26 s\)"),
        ({"window": Window(23, is_instant=True)}, r"at 0:23 \(23 s\)"),
        ({"window": Window(24, 29)}, r"from 0:24 \(24 s\) to 0:29 \(29 s\)"),
        ({"text": "thing1", "intent": "after"}, r"from 0:23 \(23 s\) to 0:33 \(33 s\)"),
        ({"text": "thing3", "intent": "before"}, r"from 0:23 \(23 s\) to 0:33 \(33 s\)"),
    ],
)
def test_a_forgotten_scene_has_no_stand_in_and_the_error_names_its_time(remembered, gather, asked, named):
    with pytest.raises(ForgottenError, match=named):
        gather(remembered(20, 3, 10, 3, 20, forgotten=[2]), **asked)


@pytest.mark.parametrize(
    ("text", "intent", "named"),
    [
        ("what?", "start", "at 0:00"),
        ("What comes after the opening scene?", "after", r"from 0:00 \(0 s\) to 0:10"),
        ("thing1", "before", r"from 0:00 \(0 s\) to 0:10"),
    ],
)
def test_a_forgotten_opening_scene_has_no_stand_in(remembered, gather, text, intent, named):
    with pytest.raises(ForgottenError, match=named):
        gather(remembered(10, 3, 20, forgotten=[0]), text, intent)


def test_a_follow_up_keeps_its_frames_beside_words_and_words_alone_are_not_forgotten(remembered, gather):
    gatherer, words = remembered(20, 3, 20), [Clue(t, t + 1, "subtitles", text="Hello") for t in range(5)]
    for frames, expected in (([Clue(20, 23, "picture", frame_seconds=21)], [21]), ([], times(gather(gatherer)))):
        earlier = [Turn(Question("thing1"), "yes", "pointed", [*words, *frames], "thing1")]
        evidence = gather(gatherer, earlier=earlier, follows=True)
        assert (times(evidence), words[0] in evidence.clues) == (expected, True)


def test_a_follow_up_about_what_is_forgotten_meanwhile_names_its_time(remembered, gather):
    first = gather(remembered(20, 3, 20), "thing1")
    earlier = [Turn(Question("thing1"), "yes", first.basis, first.clues, first.subject)]
    with pytest.raises(ForgottenError, match=r"from 0:20 .* to 0:23"):
        gather(remembered(20, 3, 20, forgotten=[1]), earlier=earlier, follows=True)


def test_a_doubted_time_that_is_forgotten_is_said_to_be(remembered, hints):
    hints["what?"] = Hint(window=Window(25, is_instant=True), subject="what?", is_sure=False)
    evidence = remembered(20, 10, 20, forgotten=[1]).gather(Question("what?"), is_captioned=False)
    assert "at 0:25 (25 s) is forgotten" in evidence.finding


def test_counts_and_when_do_not_take_forgotten_for_absent(remembered, gather):
    whole, holed = (remembered(3, 20, 3, 20, 3, looks=[1, 0, 2, 3, 1], forgotten=lost) for lost in ([], [2]))
    assert "view 2 (two)" in gather(whole, "thing1", "count").finding
    assert "view at least 2 (two)" in gather(holed, "thing1", "count").finding
    assert gather(whole, "thing9", "when").answer == "I did not find that in the video."
    unfound = gather(holed, "thing2", "when")
    assert (spans(unfound), "Between 0:23 and 0:26, 3 s are forgotten" in unfound.answer) == ([], True)
    assert holed.locate("thing2", None, 5)[0] == []


@pytest.mark.parametrize(("intent", "lost", "named"), [("first", 1, "0:05 and 0:10"), ("last", 4, "0:20 and 0:25")])
def test_first_and_last_say_that_a_scene_beyond_them_is_forgotten(remembered, gather, intent, lost, named):
    gatherer = remembered(*[5] * 6, forgotten=[lost])
    assert named in gather(gatherer, intent=intent, options=(1, 2, 3, 4)).finding
    assert named in gather(gatherer, f"When does the {intent} time show thing2", "when").answer
    other = gather(gatherer, intent={"first": "last", "last": "first"}[intent], options=(1, 2, 3, 4))
    assert other.finding == f"These frames show thing{5 - lost}."


@pytest.fixture
def sparing(remembered):
    def sparing(*lengths, is_unsure=False, **settings):
        gatherer = remembered(*lengths, **settings)
        gatherer.reader.counts = lambda _: FrameCounts(2, 4, 12, 4)
        gatherer.reader.is_unsure = lambda *_: is_unsure
        return gatherer

    return sparing


def test_an_overview_has_few_frames_unless_the_video_is_long_or_its_scenes_differ(sparing, gather):
    assert [len(times(gather(sparing(seconds)))) for seconds in (40, 65, 600)] == [4, 6, 12]
    assert {seconds // 5 for seconds in times(gather(sparing(*[5] * 9)))} == set(range(9))
    assert len(times(gather(sparing(*[5] * 9, looks=[0, 1] * 5)))) == 4


def test_a_close_choice_gets_twice_the_frames(sparing, gather):
    few, more = (times(gather(sparing(40, is_unsure=close), options=("red", "blue"))) for close in (False, True))
    assert (len(few), len(more), set(few) < set(more)) == (4, 8, True)
    assert len(times(gather(sparing(40, is_unsure=True)))) == 4
