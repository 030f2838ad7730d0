import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from hypothesis import settings
from support import LAYERS, TINY_QFORMER
from transformers import (
    AutoTokenizer,
    SiglipConfig,
    SiglipModel,
    SiglipTokenizer,
    SmolVLMConfig,
    SmolVLMForConditionalGeneration,
    pipeline,
)

from videoscaffold import VideoScaffoldForConditionalGeneration, VideoScaffoldProcessor
from videoscaffold.modeling_videoscaffold.backbone.reader import BackboneReader
from videoscaffold.processing.hints import Hint

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

os.environ["VIDEOSCAFFOLD_CACHE_MB"] = "0"
torch.backends.cudnn.allow_tf32 = False  # on a GPU, convolutions would round float32 to ten bits

SMALL_BACKBONE = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


@pytest.fixture(scope="session", autouse=True)
def temporary_assets(tmp_path_factory):
    """No test, and no process that it starts, touches the caches of the user's own videos."""
    os.environ["HF_ASSETS_CACHE"] = constants.HF_ASSETS_CACHE = str(tmp_path_factory.mktemp("assets"))


@pytest.fixture
def hints(monkeypatch):
    """What each question's wording suggests, by its stem. One that is not entered is plain."""
    table = {}
    for module in ("stream", "modeling_videoscaffold.retrieval.gather"):
        monkeypatch.setattr(
            f"videoscaffold.{module}.hint_for",
            lambda question, **_: table.get(question.stem, Hint(subject=question.stem)),
        )
    return table


@pytest.fixture
def prompts(monkeypatch):
    """The texts that reach the language model."""
    seen, inputs = [], BackboneReader.inputs

    def spy(reader, rows, *args):
        seen.extend(reader.processor.decode(row.ids) for row in rows)
        return inputs(reader, rows, *args)

    monkeypatch.setattr(BackboneReader, "inputs", spy)
    return seen


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("siglip")
    torch.manual_seed(0)
    text = {**LAYERS, "bos_token_id": None, "eos_token_id": None}
    SiglipModel(SiglipConfig(text_config=text, vision_config={**LAYERS, "image_size": 32})).save_pretrained(folder)
    SiglipTokenizer.from_pretrained("google/siglip-base-patch16-224").save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_stock(tmp_path_factory):
    """A stock SmolVLM checkpoint with random weights and the real tokenizer."""
    folder = tmp_path_factory.mktemp("smolvlm")
    tokenizer = AutoTokenizer.from_pretrained(SMALL_BACKBONE)
    torch.manual_seed(0)
    config = SmolVLMConfig(
        text_config={**LAYERS, "vocab_size": len(tokenizer), "max_position_embeddings": 2048, "initializer_range": 0.3},
        vision_config={**LAYERS, "image_size": 64, "patch_size": 16},
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    model = SmolVLMForConditionalGeneration(config)
    model.generation_config.update(eos_token_id=tokenizer.eos_token_id, pad_token_id=tokenizer.pad_token_id)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def load(tiny_stock, tiny_siglip):
    def load(**settings):
        settings = {"event_encoder": tiny_siglip, "dtype": torch.float32, **TINY_QFORMER, **settings}
        return VideoScaffoldForConditionalGeneration.from_pretrained(tiny_stock, **settings)

    return load


@pytest.fixture(scope="session")
def model(load):
    return load()


@pytest.fixture(scope="session")
def processor(tiny_stock, tiny_siglip):
    return VideoScaffoldProcessor.from_pretrained(tiny_stock, event_encoder=tiny_siglip)


@pytest.fixture(scope="session")
def checkpoint(model, processor, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def qa(checkpoint):
    return pipeline("video-qa", model=checkpoint, max_new_tokens=4)


@pytest.fixture(scope="session")
def real_qa():
    return pipeline("video-qa")


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """The folder that make_awkward_videos.py writes, and the truth about each file."""
    if not shutil.which("ffmpeg"):
        pytest.skip("writing the awkward videos needs the ffmpeg program")
    folder = tmp_path_factory.mktemp("awkward")
    subprocess.run([sys.executable, Path(__file__).with_name("make_awkward_videos.py"), folder], check=True)
    return folder, json.loads((folder / "expected.json").read_text(encoding="utf-8"))
