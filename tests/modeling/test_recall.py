import torch

from videoscaffold import VideoScaffoldConfig
from videoscaffold.modeling_videoscaffold.keyframes import Look
from videoscaffold.modeling_videoscaffold.memory import Event, Moment
from videoscaffold.modeling_videoscaffold.recall import beside, recall

AXES = torch.eye(16)[:, None]  # scene i looks like axis i; no scene looks like the last


def remembered(*lengths):
    moments, events = [], []
    for look, length in zip(AXES, lengths, strict=False):
        start = len(moments)
        moments += [Moment(t, t + 1, (0,), b"", Look(look, look), t == start) for t in range(start, start + length)]
        events.append(Event(start, start + length, (1,), start, look, look, look))
    return moments, [events]


def recalled(lengths, *turns, **settings):
    moments, tree = remembered(*lengths)
    chosen, _ = recall(VideoScaffoldConfig(**settings), tree, [(moments, queries) for queries in turns])
    return {moment.start_seconds: span for moment, span in chosen.items()}


def test_a_pointed_question_reads_only_its_scene():
    assert recalled([30, 3, 30], AXES[1]) == {30: (30, 33), 32: (30, 33)}
    assert list(recalled([30, 3, 30], AXES[1], recall_frames=1)) == [30]


def test_two_matches_share_the_frames_best_first():
    assert list(recalled([20, 3, 20, 3], 0.9 * AXES[1] + AXES[3]).values()) == [(43, 46), (20, 23)]


def test_a_question_that_points_nowhere_gets_every_scene_however_short():
    times = recalled([500, 2, 9, 300, 1], AXES[-1])
    assert len(times) == 12
    assert all(any(start <= t < end for t in times) for start, end in [(0, 500), (500, 502), (502, 511), (811, 812)])


def test_a_short_clip_is_read_from_end_to_end():
    assert sorted(recalled([8], AXES[0])) == [0, 2, 5, 7]


def test_a_follow_up_keeps_the_frames_of_the_question_before():
    assert sorted(recalled([20, 2, 20, 2], AXES[1], AXES[3])) == [20, 21, 42, 43]


def test_after_and_before_read_the_anchors_edge_and_its_neighbour():
    moments, (events,) = remembered(20, 3, 2, 20)
    after, before = (beside(VideoScaffoldConfig(), moments, events, AXES[1], direction) for direction in (1, -1))
    assert [moment.start_seconds for moment in after] == [22, 23, 24, 25]
    assert [moment.start_seconds for moment in before] == [14, 17, 19, 20]


def test_a_rare_match_is_read_beside_an_option_that_resembles_the_background():
    like_background = 0.6 * AXES[:4].sum(0) + 0.4 * (AXES[1] + AXES[3])
    faint_but_rare = 0.55 * AXES[4]
    assert list(recalled([20, 3, 20, 3, 2], torch.cat([like_background, faint_but_rare])).values()) == [
        (20, 23),
        (46, 48),
    ]
