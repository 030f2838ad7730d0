"""What moves in front of a still camera, on generated frames."""

import io
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image
from support import BLUE, DOWN, LEFT, RED, RIGHT, UP, street, write_video

from videoscaffold.processing import Frame, Video
from videoscaffold.processing.motion.following import LONGEST_SECONDS, MotionFollower
from videoscaffold.processing.motion.passages import Step, bulk, travel

ODD_SIZES = [(1, 1), (1, 2), (2, 1), (1, 3), (1, 4), (4, 1), (2, 2), (3, 3), (1, 300), (300, 1), (9, 7), (2, 30_000)]


def passages_in(frames):
    follower = MotionFollower()
    return [p for frame in frames for p in follower.see(*frame, getattr(frame, "before", ()))] + follower.finish()


def followed(source):
    """A frame a second, each with those since the last."""
    video = Video(source)
    video.is_followed = True
    return video


def changed(frames, change):
    return (Frame(change(pixels.astype(float), now).clip(0, 255).astype(np.uint8), now) for pixels, now in frames)


def heading_of(passage):
    return tuple(np.subtract(passage.path[-1].centre, passage.path[0].centre).round())


def picture_of(passage):
    return np.array(Image.open(io.BytesIO(passage.picture)), int)


@pytest.mark.parametrize("heading", [RIGHT, LEFT, DOWN, UP])
def test_a_block_that_crosses_is_one_passage(heading):
    (passage,) = passages_in(street(10, (4, 7, RED, heading)))
    assert (passage[:2], heading_of(passage)) == (pytest.approx((4, 7), abs=0.2), heading)
    picture = picture_of(passage)
    assert picture[len(picture) // 2, len(picture) // 2] == pytest.approx(RED, abs=10)
    assert not next(step for step in passage.path if step.seconds == passage.seconds).is_at_edge


def test_blocks_in_turn_are_passages_in_turn_and_the_last_ends_with_the_video():
    passages = passages_in(street(12, (2, 5, RED, RIGHT), (9, 12, BLUE, UP)))
    assert [(round(p.start_seconds), round(p.end_seconds), heading_of(p)) for p in passages] == [
        (2, 5, RIGHT),
        (9, 12, UP),
    ]


def test_a_fast_block_is_followed_between_the_sampled_frames_of_a_file(tmp_path):
    frames = [frame.pixels for frame in street(9, (4.4, 6, RED, LEFT), rate=10)]
    (passage,) = passages_in(followed(file := write_video(tmp_path / "a.mp4", frames)))
    assert (passage[:2], heading_of(passage)) == (pytest.approx((4.4, 6), abs=0.2), LEFT)
    assert passages_in(Video(file)) == []


def test_it_is_busy_only_while_something_moves():
    follower, busy = MotionFollower(), []
    for frame in street(10, (4, 7, RED, RIGHT)):
        follower.see(*frame)
        busy += [frame.seconds] * follower.is_busy
    assert (busy[0], busy[-1]) == pytest.approx((5, 7.5), abs=0.3)


def noise(pixels, now):
    return pixels + np.random.default_rng(round(5 * now)).normal(0, 8, pixels.shape)


DISTURBANCES = {
    "noise": noise,
    "sudden exposure": lambda pixels, now: pixels * (1.5 if now > 5 else 1),
    "slow exposure": lambda pixels, now: pixels * (1.4 - now / 12),
    "shake": lambda pixels, now: np.roll(pixels, round(5 * now) % 2, 1),
}
PANS = {
    f"pan by {step}": lambda pixels, now, s=step: np.roll(pixels, round(5 * s * now), 1) for step in (0.2, 1, 3, 10)
}


@pytest.mark.parametrize("name", DISTURBANCES | PANS)
def test_what_changes_the_whole_picture_is_no_passage(name):
    assert passages_in(changed(street(12), (DISTURBANCES | PANS)[name])) == []


@pytest.mark.parametrize("name", DISTURBANCES)
def test_a_block_is_followed_through_a_disturbance(name):
    (passage,) = passages_in(changed(street(10, (4, 7, RED, RIGHT)), DISTURBANCES[name]))
    assert (passage[:2], heading_of(passage)) == (pytest.approx((4, 7), abs=0.2), RIGHT)


def test_a_flash_is_no_passage_and_a_block_that_stays_becomes_background():
    def close_up(end):  # a small thing that goes nowhere would never count
        return changed(street(30, (4, end, RED, (0, 0))), lambda pixels, _: pixels[:, 40:120])

    assert passages_in(close_up(5)) == []
    (passage,) = passages_in(close_up(30))
    assert passage.end_seconds < 12


def test_no_path_grows_without_end():
    laps = [(start, start + 4, RED, (LEFT, RIGHT)[start // 4 % 2]) for start in range(4, 140, 4)]
    first, second = passages_in(street(140, *laps))
    assert first[:2] == pytest.approx((4, 4 + LONGEST_SECONDS), abs=0.5)
    assert second[:2] == pytest.approx((first.end_seconds, 140), abs=0.2)


def test_a_new_size_ends_a_passage_and_following_goes_on():
    frames = street(14, (3, 8, RED, RIGHT), (10, 13, BLUE, LEFT))
    passages = passages_in(Frame(pixels[:, :120] if now >= 7.9 else pixels, now) for pixels, now in frames)
    assert [heading_of(passage) for passage in passages] == [RIGHT, LEFT]


@pytest.mark.parametrize("size", ODD_SIZES, ids=str)
def test_an_odd_size_does_no_harm(size):
    for index in range(len(frames := [np.full((*size, 3), 100, np.uint8) for _ in range(40)])):
        frames[index][index % size[0], index % size[1]] = RED if index > 15 else 100
    passages = passages_in(followed([Frame(pixels, index / 5) for index, pixels in enumerate(frames)]))
    assert all(picture_of(passage).size for passage in passages)


def test_frames_out_of_order_are_passed_over():
    frames = list(street(10, (4, 7, RED, RIGHT)))
    wrong = [Frame(frames[0].pixels, seconds) for seconds in (1, frames[24].seconds, np.nan, np.inf)]
    assert passages_in([*frames[:25], *wrong, *frames[25:]]) == passages_in(frames)


def test_a_path_is_measured_by_its_reach_and_its_best_view():
    path = [Step(1, (0, 0.1, 0.2, 0.3), 0.05), Step(2, (0.3, 0.5, 0.5, 0.7), 0.04), Step(4, (0.2, 0.2, 0.4, 0.4), 0.01)]
    assert (travel(path), bulk(path)) == pytest.approx((0.5, 0.12))


HEADINGS, COLOURS = st.tuples(st.floats(-1, 1), st.floats(-1, 1)), st.tuples(*[st.integers(0, 255)] * 3)
BLOCKS = st.builds(lambda a, b, *rest: (a, a + b, *rest), st.floats(0, 7), st.floats(0.2, 6), COLOURS, HEADINGS)


@given(st.lists(BLOCKS, max_size=4), st.sampled_from([1, 2, 5, 10]), st.integers(1, 40), st.integers(1, 40))
@example([(3, 8, (0, 0, 0), (0, 0)), (6, 10, (0, 0, 0), RIGHT)], 5, 1, 1)  # hidden just before the end
def test_any_passage_is_well_formed(blocks, rate, down, across):
    frames = [Frame(pixels[::down, ::across], now) for pixels, now in street(8, *blocks, rate=rate)]
    for passage in passages_in(followed(frames)) + passages_in(street(8, *blocks, rate=rate)):
        times = [step.seconds for step in passage.path]
        assert 0 <= passage.start_seconds <= times[0] < times[-1] < passage.end_seconds <= 8
        assert passage.seconds in times
        assert all(a < b for a, b in pairwise(times))
        assert all(0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1 for _, box, _ in passage.path)
        assert picture_of(passage).size
