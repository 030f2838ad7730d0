import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import frame_times, scenes
from transformers import pipeline

from videoscaffold.modeling_videoscaffold.backbone.reader import BackboneReader
from videoscaffold.pipeline import load_pipeline
from videoscaffold.processing.media.subtitles import Line

QUESTION = "Who has the password?"


@pytest.fixture(scope="module")
def own_qa(load, processor):
    return pipeline("video-qa", model=load(), processor=processor)


@settings(max_examples=25)
@given(st.integers(160, 900), st.integers(0, 6), st.integers(0, 60), st.integers(1, 200), st.booleans())
@example(160, 6, 60, 200, True)
@example(160, 6, 60, 200, False)
def test_a_prompt_never_overflows_the_context(own_qa, context, turns, lines, words, has_options):
    own_qa.model.config.get_text_config().max_position_embeddings = context
    stream, seen, generate = own_qa.watch(scenes(*[5] * 8)), [], BackboneReader.generate
    stream.add([Line(t / 2, t / 2 + 1, f"password {t} " + "and so on " * words) for t in range(lines)])
    history = [(f"Who is number {turn}?", "very " * words) for turn in range(turns)]

    def spy(reader, inputs, **kwargs):
        seen.append(inputs["input_ids"][0])
        return generate(reader, inputs, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BackboneReader, "generate", spy)
        stream.ask(QUESTION, ["Ann", "Bob"] * has_options, history=history, max_new_tokens=2)
    assert max(map(len, seen)) + 2 <= context
    prompt = own_qa.processor.decode(seen[-1])
    assert QUESTION in prompt
    assert frame_times(prompt)


def test_more_frames_than_fit_are_thinned_evenly(checkpoint, hints, prompts):
    load_pipeline(checkpoint, consolidate=False)(scenes(200), "Who?", ["a", "b"])
    shown = frame_times(prompts[-1])
    assert 50 < len(shown) < 200
    assert shown == pytest.approx([199 * index / (len(shown) - 1) for index in range(len(shown))], abs=4)
