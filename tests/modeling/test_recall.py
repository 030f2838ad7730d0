import torch

from videoscaffold import VideoScaffoldConfig
from videoscaffold.modeling_videoscaffold.events.keyframes import Look
from videoscaffold.modeling_videoscaffold.events.timed import Event, Moment
from videoscaffold.modeling_videoscaffold.retrieval.gather import Turn, recall
from videoscaffold.modeling_videoscaffold.retrieval.windows import within
from videoscaffold.processing.times import Window

AXES = torch.eye(16)[:, None]  # scene i looks like axis i; no scene looks like the last


def remembered(*lengths, looks=range(15)):
    moments, events = [], []
    for look, length in zip(AXES[list(looks)], lengths, strict=False):
        start = len(moments)
        moments += [Moment(t, t + 1, (0,), b"", Look(look, look), t == start) for t in range(start, start + length)]
        events.append(Event(start, start + length, (1,), start, look, look, look))
    return moments, [events]


def recalled(lengths, *turns, **settings):
    moments, tree = remembered(*lengths)
    chosen, _ = recall(
        VideoScaffoldConfig(**settings), tree, [Turn(moments, None, queries.clone, queries.clone) for queries in turns]
    )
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


def ordered(lengths, relation, direction, subject, options=(), looks=range(15)):
    moments, tree = remembered(*lengths, looks=looks)
    parts, window = AXES[[subject, *options], 0], Window(direction=direction, relation=relation)
    frames, basis = recall(
        VideoScaffoldConfig(), tree, [Turn(moments, window, parts.clone, parts.clone, bool(options))]
    )
    return sorted(moment.start_seconds for moment in frames), list(frames.values()), basis


def test_after_and_before_read_the_subject_s_edge_and_its_neighbour():
    assert ordered([20, 3, 2, 20], "beside", 1, 1)[0] == [22, 23, 24, 25]
    assert ordered([20, 3, 2, 20], "beside", -1, 1)[0] == [14, 17, 19, 20]


def test_a_neighbour_that_shows_no_option_is_passed_over():
    assert ordered([3, 30, 3, 3, 3], "beside", 1, 0, options=(3, 2, 4))[0] == [33, 35]


def test_first_and_last_are_among_the_options_and_without_a_direction_each_is_read():
    lengths, options = [5] * 6, (3, 1, 4)
    assert [ordered(lengths, "outermost", way, 15, options)[0] for way in (-1, 1)] == [[5, 9], [20, 24]]
    assert ordered(lengths, "", 0, 15, options)[::2] == ([5, 15, 20], "contested")


def test_each_separate_sighting_is_counted():
    _, spans, basis = ordered([4, 4, 2, 2, 9, 3], "count", 0, 1, looks=[1, 0, 1, 1, 2, 1])
    assert (spans, basis) == ([(0, 4), (8, 12), (21, 24)], "counted")


def test_the_edge_of_a_window_stays_inside_it():
    moments, (events,) = remembered(40)
    edges = [within(moments, events, Window(10, 20, direction=way, relation="edge")) for way in (-1, 1)]
    assert [[moment.start_seconds for moment in shown] for shown in edges] == [[10, 11, 12], [17, 18, 19]]


def test_the_second_event_is_found_from_either_end():
    moments, (events,) = remembered(5, 5, 5, 5)
    seconds = [within(moments, events, Window(direction=way, relation="second")) for way in (1, -1)]
    assert [[moment.start_seconds for moment in shown] for shown in seconds] == [[5, 6, 7], [12, 13, 14]]


def test_a_rare_match_is_read_beside_an_option_that_resembles_the_background():
    like_background = 0.6 * AXES[:4].sum(0) + 0.4 * (AXES[1] + AXES[3])
    faint_but_rare = 0.55 * AXES[4]
    assert list(recalled([20, 3, 20, 3, 2], torch.cat([like_background, faint_but_rare])).values()) == [
        (20, 23),
        (46, 48),
    ]
