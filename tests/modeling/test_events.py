import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import pictures_of, scenes
from torch.testing import assert_close

from videoscaffold import VideoScaffoldConfig
from videoscaffold.modeling_videoscaffold.events.segmentation import last_received
from videoscaffold.modeling_videoscaffold.events.timed import Event
from videoscaffold.processing import Video

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


def tokens(*rows):
    """Two-dimensional vectors, padded to the tiny encoder's width."""
    return torch.nn.functional.pad(torch.tensor(rows, dtype=torch.float32), (0, 30))


def tree_of(model, processor, frames):
    return model.model.watcher(processor).tree(pictures_of(model, processor, Video(frames)))


def starts(tree):
    return [[event.start_seconds for event in level] for level in tree]


def test_level_one_error_is_the_mean_cosine_distance_from_the_last_frame(model):
    history = last_received([tokens((5, 5), (5, 5)), tokens((1, 0), (0, 2))], 4)
    _, error = model.model.segmenter(history, tokens((3, 4), (0, 7)))
    assert error.item() == pytest.approx(((1 - 3 / 5) + 0) / 2)


def test_upper_levels_predict_the_mean_of_what_they_received(model):
    history = last_received([tokens((9, 9)), *[tokens((1, 0))] * 3, tokens((0, 4))], 4)
    abstraction, error = model.model.segmenter(history, tokens((1, 0)), below=[tokens((1, 1), (2, 2))])
    assert_close(abstraction, tokens((3 / 4, 1)))
    assert error.item() == pytest.approx(1 - 3 / 5)


def test_a_trained_predictor_hears_the_levels_below(load):
    segmenter = load().model.segmenter
    torch.nn.init.normal_(segmenter.levels[1].predictor.up.weight)
    history = last_received([tokens((1, 0))], 4)
    errors = [segmenter(history, tokens((1, 1)), below=[tokens(lower)])[1] for lower in ((1, 0), (0, 1))]
    assert abs(errors[0] - errors[1]) > 1e-4


def test_consolidation_within_and_across_levels(model):
    members = tokens((0.8, 0.6), (1, 0), (0.6, 0.8))[:, None]
    children = tokens((0, 1), (0, 2), (0, 3))[:, None]  # one direction, so attention follows the lengths alone
    timings = [(0, 1, 0.1), (1, 2, 0.9), (2, 4, 0.2)]
    events = [
        Event(s, e, (error, error), s, *pair, None)
        for (s, e, error), *pair in zip(timings, children, members, strict=True)
    ]
    first = math.exp(8) / (math.exp(8) + 2 * math.exp(6))  # cosines 0.8 and 0.6, over the temperature 0.1
    within = tokens(((1 + 0.8 * first + 0.6 * (1 - first)) / 2, (0.6 * first + 0.8 * (1 - first)) / 2))

    essential, summary, coarse = model.model.consolidator(events, events, level=0)
    assert essential == 1
    assert_close(summary, within)
    assert_close(coarse, tokens((3 / 4, 2.2 / 4)))

    across = model.model.consolidator(events, events, level=1).summary
    assert_close(across, (within + tokens((0, (1 + 2 + 2 * 3) / 4))) / 2)


def test_cuts_become_events_anchored_on_their_largest_error(model, processor):
    events = tree_of(model, processor, scenes(3, 40, 2))[0]
    assert [(e.start_seconds, e.essential_seconds, e.end_seconds) for e in events] == [
        (0, 0, 3),
        (3, 3, 43),
        (43, 43, 45),
    ]


@settings(max_examples=15)
@given(st.lists(st.integers(1, 12), min_size=2, max_size=10), st.data())
def test_later_frames_never_change_an_earlier_boundary(model, processor, lengths, data):
    frames = scenes(*lengths, seed=sum(lengths))
    seen = data.draw(st.integers(1, len(frames) - 1))
    whole = starts(tree_of(model, processor, frames))
    assert starts(tree_of(model, processor, frames[:seen])) == [
        [start for start in level if start < seen] for level in whole
    ]
    assert set(whole[2]) <= set(whole[1]) <= set(whole[0])


def test_a_repeated_shot_is_embedded_once(model, processor):
    shots = scenes(5, 5)
    assert sum(moment.is_keyframe for moment in pictures_of(model, processor, Video(shots * 8)).moments) == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"num_levels": 5}, "5 levels"), ({"recall_frames": 0}, "at least 1"), ({"format_version": 99}, "Upgrade")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        VideoScaffoldConfig(**settings)
