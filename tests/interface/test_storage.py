import signal
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_same_memory, pushed, scenes
from transformers import pipeline

KILLED_HALFWAY = """
import os, signal, sys
import videoscaffold
from transformers import pipeline
from videoscaffold import storage

def write_half_and_die(tensors, path, header, write=storage.save_file):
    write(tensors, path, header)
    os.truncate(path, os.path.getsize(path) // 2)
    os.kill(os.getpid(), signal.SIGKILL)

storage.save_file = write_half_and_die
pipeline("video-qa", model=sys.argv[1]).stream().save(sys.argv[2])
"""


@pytest.fixture(scope="module")
def saved(qa, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "memory.safetensors"
    qa.watch(scenes(3, 4)).save(path)
    return path


@pytest.mark.parametrize("cut", [0, 1, 9, 17])
def test_resumed_equals_uninterrupted(qa, tmp_path, cut):
    frames = scenes(4, 8, 3) * 2
    pushed(qa, frames[:cut]).save(tmp_path)
    resumed, whole = pushed(qa, frames[cut:], qa.resume(tmp_path)), pushed(qa, frames)
    assert_same_memory(resumed, whole)
    assert resumed.ask("Who?") == whole.ask("Who?")


def test_the_conversation_and_subtitles_are_saved(qa, tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nswordfish\n")
    stream = qa.watch(scenes(3, 30), subtitles=tmp_path / "a.srt")
    stream.ask("Which? A. this B. that", start=1)
    stream.save(tmp_path / "memory")
    resumed = qa.resume(tmp_path / "memory")
    assert resumed.conversation == stream.conversation
    assert resumed.memory.tracks["subtitles"].given == stream.memory.tracks["subtitles"].given == [(1, 2, "swordfish")]
    assert resumed.ask("Why?", follow_up=True) == stream.ask("Why?", follow_up=True)


def test_a_kill_during_save_leaves_the_old_file_whole(qa, checkpoint, tmp_path):
    stream, path = qa.watch(scenes(3, 4)), tmp_path / "memory.safetensors"
    stream.save(path)
    assert subprocess.run([sys.executable, "-c", KILLED_HALFWAY, checkpoint, path]).returncode == -signal.SIGKILL
    assert_same_memory(qa.resume(path), stream)


@settings(max_examples=40)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_anywhere_is_refused_by_name(qa, saved, place, is_cut):
    data, damaged = bytearray(saved.read_bytes()), saved.with_name("damaged.safetensors")
    index = int(place**4 * len(data))  # favours the header
    data[index] ^= 0x01
    damaged.write_bytes(data[:index] if is_cut else data)
    with pytest.raises(ValueError, match=r"Cannot resume .*damaged\.safetensors"):
        qa.resume(damaged)


def test_another_encoder_or_tree_shape_is_refused_by_name(load, processor, saved, tiny_siglip):
    other = load()
    torch.nn.init.normal_(other.model.event_encoder.siglip.vision_model.embeddings.patch_embedding.weight)
    for model, cause in ((other, f"event encoder {tiny_siglip}"), (load(num_levels=2), "num_levels=3, not 2")):
        with pytest.raises(ValueError, match=cause):
            pipeline("video-qa", model=model, processor=processor).resume(saved)


def test_another_dtype_is_not_another_encoder(load, processor, saved):
    assert pipeline("video-qa", model=load(dtype=torch.bfloat16), processor=processor).resume(saved).seconds == 7
