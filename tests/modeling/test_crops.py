"""The track of crops, and the events that end inside a shot."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BLUE, LEFT, RED, RIGHT, assert_same_memory, scenes, street, write_video
from torch.testing import assert_close
from transformers import pipeline

from videoscaffold.modeling_videoscaffold.events.elasticity import CUT_FACTOR, LEAST_CHANGE, is_swing, stands_out
from videoscaffold.modeling_videoscaffold.events.pixels import compress, from_pixels
from videoscaffold.modeling_videoscaffold.memory.tracks.crops import COMPARED, PATH_STEPS, CropTrack
from videoscaffold.modeling_videoscaffold.memory.watching import STORED_SHARE
from videoscaffold.processing import Frame, Video
from videoscaffold.processing.motion.passages import Passage, Step
from videoscaffold.train import VideoCache

FRAMES = list(street(16, (4, 8, RED, RIGHT), (11, 16, BLUE, LEFT)))


@pytest.fixture(scope="module")
def make_qa(load, processor):
    return lambda **settings: pipeline("video-qa", model=load(screen_text=False, **settings), processor=processor)


@pytest.fixture(scope="module")
def qa(make_qa):
    return make_qa()


@pytest.fixture(scope="module")
def watched(qa):
    return qa.watch(FRAMES, fps=5)


def passage(start, length=2, seed=0):
    path = [Step(start + length * i / 30, (i / 40, 0.4, i / 40 + 0.2, 0.6), 0.04) for i in range(30)]
    return Passage(start, start + length, start + length / 2, path, compress(from_pixels(scenes(1, seed=seed)[0])))


def assert_same_crops(a, b):
    exact = [[(c.start_seconds, c.span, c.path, c.picture) for c in track.crops] for track in (a, b)]
    assert (exact[0], a.size_bytes, a.forgotten_seconds) == (exact[1], b.size_bytes, b.forgotten_seconds)
    assert_close([crop.embedding for crop in a.crops], [crop.embedding for crop in b.crops])


def test_each_block_is_one_crop_with_its_span_and_way(watched):
    red, blue = watched.memory.crops.crops
    assert (*red.span, *blue.span) == pytest.approx((4, 8, 11, 16), abs=0.2)
    assert [round(crop.path[-1].centre[0] - crop.path[0].centre[0]) for crop in (red, blue)] == [1, -1]
    assert (len(red.path), torch.equal(red.embedding, blue.embedding)) == (PATH_STEPS, False)


def test_crops_are_found_by_their_span_and_never_from_the_future(watched):
    red, blue = (track := watched.memory.crops).crops
    assert [track.between(*span, 16) for span in ((0, 16), (7, 9), (9, 10))] == [[red, blue], [red], []]
    assert track.between(0, 16, blue.start_seconds) == [red]


def test_motion_can_be_turned_off(make_qa):
    assert not make_qa(motion=False).watch(FRAMES).memory.crops.crops


@pytest.mark.parametrize("chunk", [1, 7])
def test_streamed_equals_whole(qa, watched, chunk):
    stream = qa.stream()
    for first in range(0, len(FRAMES), chunk):
        stream.extend(FRAMES[first : first + chunk])
    stream.finish()
    assert_same_crops(stream.memory.crops, watched.memory.crops)
    assert_same_memory(stream, watched)


def test_resumed_equals_saved_and_goes_on(qa, watched, tmp_path):
    (stream := qa.stream()).extend(FRAMES[:45])
    stream.save(tmp_path)
    assert_same_crops((resumed := qa.resume(tmp_path)).memory.crops, stream.memory.crops)
    resumed.extend(FRAMES[45:])
    resumed.finish()
    # The background is learnt anew, so an outline may differ by a pixel.
    assert [crop.span for crop in resumed.memory.crops.crops] == [crop.span for crop in watched.memory.crops.crops]


def test_cached_training_gets_the_same_crops(qa, tmp_path):
    file = write_video(tmp_path / "a.mp4", [frame.pixels for frame in FRAMES], rate=5)
    stream = qa.watch(file)
    with torch.no_grad():
        replayed = VideoCache(tmp_path, qa.model).fetch(Video(file)).replay(stream.watcher)
    assert (len(replayed.crops.crops), replayed.pictures.end_seconds) == (2, stream.seconds)
    assert_same_crops(replayed.crops, stream.memory.crops)


def test_like_crops_share_an_embedding_but_no_two_pictures_share_a_time(qa):
    (stream := qa.stream()).extend(FRAMES[:10])
    stream.add([passage(0), passage(0), passage(0, seed=1)])
    a, b, c = stream.memory.crops.crops
    assert (a.look is b.look, a.look is c.look) == (True, False)
    assert len({1.0, a.start_seconds, b.start_seconds, c.start_seconds}) == 4


def test_a_long_passage_shares_no_time_with_a_crop_from_long_ago(qa):
    stream = qa.stream()
    stream.add([passage(49), *(passage(50 + i / 4) for i in range(COMPARED))])
    stream.add([passage(0, length=100, seed=1)])
    assert len({crop.start_seconds for crop in stream.memory.crops.crops}) == COMPARED + 2


def test_the_budget_holds_and_the_oldest_crops_go(make_qa, tmp_path):
    qa, forgotten = make_qa(memory_budget_mb=1), []
    (stream := qa.stream()).extend(FRAMES[:10])
    for index in range(40):
        stream.add([passage(3 * index, seed=index)])
        track = stream.memory.crops
        assert track.size_bytes == sum(crop.size_bytes for crop in track.crops) <= CropTrack.share * 1e6
        assert sum(other.size_bytes for other in stream.memory.tracks.values()) <= STORED_SHARE * 1e6
        forgotten.append(track.forgotten_seconds)
    assert (forgotten, forgotten[0], track.crops[-1].span) == (sorted(forgotten), 0, (117, 119))
    assert forgotten[-1] == track.crops[0].span[0] - 1 > 0
    stream.save(tmp_path)
    assert_same_crops(qa.resume(tmp_path).memory.crops, track)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 6), st.integers(0, 3)), max_size=8), st.integers(0, 60_000))
def test_whatever_is_forgotten_lies_before_forgotten_seconds(watched, rows, limit_bytes):
    track, unpacked, passages = CropTrack(), CropTrack(), [passage(*row) for row in rows]
    with torch.no_grad():
        for one in passages:
            track.add(watched.watcher, [one], limit_bytes)
    lost = passages[: len(passages) - len(track.crops)]
    assert [crop.span for crop in track.crops] == [one[:2] for one in passages[len(lost) :]]
    assert track.forgotten_seconds == max((one.end_seconds for one in lost), default=0)
    assert track.size_bytes <= limit_bytes
    unpacked.unpack(*track.pack())
    assert_same_crops(unpacked, track)


def test_odd_and_changing_sizes_do_no_harm(qa):
    sizes = [(96, 160), (1, 1), (1, 160), (96, 1), (3, 2), (50, 160)]
    frames = [Frame(p[:h, :w], 8 * i + t) for i, (h, w) in enumerate(sizes) for p, t in street(8, (3, 7, RED, RIGHT))]
    assert [round(crop.span[0]) for crop in qa.watch(frames).memory.crops.crops] == [3, 43]


def test_motion_ends_events_inside_a_shot_unless_thresholds_are_fixed(make_qa):
    frames, fixed = list(street(24, (8, 14, RED, RIGHT))), {"boundary_thresholds": [0.9] * 3}
    starts = [event["start"] for event in make_qa(**fixed).watch(frames).events()]
    assert starts == pytest.approx([0, 9, 15], abs=1)
    assert len(make_qa(**fixed, surprise_factor=0).watch(frames).events()) == 1


def test_an_error_stands_out_only_from_calm_ones():
    calm, cut = [0.03] * 10, [0.03] * 9 + [0.8]
    assert [stands_out(0.1, recent, 1.2) for recent in (calm, cut, [])] == [True, False, True]
    assert not stands_out(LEAST_CHANGE, np.zeros(10), 1.2)
    assert not stands_out(0.1, calm, 0)


def test_a_swing_is_as_hard_to_predict_as_the_last_frames_and_keeps_its_scene():
    swinging = [0.05] * 18 + [0.5] * 6
    assert is_swing(0.55, swinging, change=0.1)
    assert not is_swing(0.55 * CUT_FACTOR, swinging, change=0.1)
    assert not is_swing(0.55, swinging, change=0.5)
    assert not any(is_swing(0.55, recent, change=0.1) for recent in (swinging[::-1], [0.5], []))
