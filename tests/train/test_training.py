import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from support import TINY_QFORMER, pictures_of, placed, scenes, write_video
from torch.testing import assert_close
from transformers import BitsAndBytesConfig, Trainer, TrainingArguments, pipeline

from videoscaffold import VideoScaffoldForConditionalGeneration
from videoscaffold.cli import main
from videoscaffold.processing import Video
from videoscaffold.train import VideoCache, VideoCollator, VideoSFTConfig, VideoSFTTrainer, load_examples, lora_config
from videoscaffold.train.command import RECIPES, parse

pytestmark = pytest.mark.filterwarnings("ignore::videoscaffold.UntrainedInterfaceWarning")


@pytest.fixture
def fit(load, processor, data, tmp_path):
    def fit(name="out", model=None, resume=None, **arguments):
        model = model or load(balance_loss_weight=0)
        defaults = {"max_steps": 4, "per_device_train_batch_size": 4, "optim": "sgd", "learning_rate": 0.05}
        defaults["bf16"] = False  # a GPU's default, which rounds too much for these comparisons
        args = VideoSFTConfig(
            tmp_path / name, video_cache_dir=tmp_path / "cache", logging_steps=1, **(defaults | arguments)
        )
        trainer = VideoSFTTrainer(
            model, args, train_dataset=load_examples(data), processing_class=processor, peft_config=lora_config(model)
        )
        trainer.train(resume_from_checkpoint=resume)
        return trainer

    return fit


def trained(trainer):
    return {name: weights for name, weights in trainer.model.named_parameters() if weights.requires_grad}


def test_lora_is_on_the_language_model_and_the_new_modules_train_in_full(fit):
    trainer = fit()
    assert all("text_model" in name if "lora_" in name else "backbone" not in name for name in trained(trainer))
    inner = trainer.scaffold.model
    assert inner.interface.gate.any()
    assert inner.segmenter.levels[0].predictor.up.weight.any()
    assert {"balance_loss", "prediction_loss", "busiest_expert_share"} <= trainer.state.log_history[0].keys()


@pytest.mark.parametrize(
    "arguments",
    [
        {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 4},
        {"gradient_checkpointing": True},
        {"cache_videos": False},
    ],
    ids=str,
)
def test_accumulation_checkpointing_and_the_cache_change_nothing(fit, arguments):
    assert_close(trained(fit("other", **arguments)), trained(fit()), atol=1e-4, rtol=1e-3)


def test_resumed_equals_uninterrupted(fit, tmp_path):
    arguments = {
        "per_device_train_batch_size": 1,
        "optim": "adamw_torch",
        "learning_rate": 1e-3,
        "max_steps": 6,
        "save_steps": 3,
    }
    whole = fit("whole", **arguments)
    assert_close(
        trained(fit(resume=tmp_path / "whole" / "checkpoint-3", **arguments)), trained(whole), atol=1e-6, rtol=1e-5
    )


@pytest.mark.parametrize(
    "variant", [{}, {"interface": "qformer", "bank_size": 2}, {"moe_location": "language_model"}], ids=str
)
def test_the_reloaded_and_the_merged_adapter_equal_the_trained_model(fit, load, data, tmp_path, variant):
    trainer = fit(model=load(**variant))
    trainer.save_model()
    batch = placed(trainer.data_collator(list(load_examples(data))))
    plain = placed(VideoCollator(trainer.processing_class)(list(load_examples(data))))
    reloaded = VideoScaffoldForConditionalGeneration.from_pretrained(tmp_path / "out", dtype=torch.float32)
    reloaded.save_pretrained(tmp_path / "merged")
    for model in (reloaded, VideoScaffoldForConditionalGeneration.from_pretrained(tmp_path / "merged")):
        assert_close(model(**plain).logits, trainer.model.eval()(**batch).logits, atol=2e-3, rtol=1e-3)
    assert not list((tmp_path / "out").glob("*.bin"))


def test_qlora(fit, load):
    pytest.importorskip("bitsandbytes")
    trainer = fit(model=load(quantization_config=BitsAndBytesConfig(load_in_4bit=True)), max_steps=8)
    assert trainer.state.log_history[-2]["loss"] < trainer.state.log_history[0]["loss"]


def test_the_collator_works_with_plain_trainer(load, processor, data, tmp_path):
    args = TrainingArguments(tmp_path, max_steps=5, learning_rate=1e-2, logging_steps=1, remove_unused_columns=False)
    trainer = Trainer(load(), args, VideoCollator(processor), load_examples(data))
    trainer.train()
    assert trainer.state.log_history[-2]["loss"] < trainer.state.log_history[0]["loss"]


def test_training_the_predictors_keeps_the_cuts(load, processor):
    model, video = load(), Video(scenes(*[3] * 12))
    optimiser, losses = torch.optim.Adam(model.model.segmenter.parameters(), 3e-3), []
    for _ in range(60):
        optimiser.zero_grad()
        losses.append(torch.cat(pictures_of(model, processor, video).prediction_losses).mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]
    for frames in (scenes(*[3] * 12), scenes(*[3] * 12, seed=5)):
        assert [event.start_seconds for event in pictures_of(model, processor, Video(frames)).events[0]] == list(
            range(0, 33, 3)
        )


def test_a_second_epoch_decodes_and_encodes_nothing(load, processor, data, tmp_path, monkeypatch):
    model, calls = load().requires_grad_(False), []
    collator, rows = VideoCollator(processor, cache=VideoCache(tmp_path, model)), list(load_examples(data))
    siglip = model.model.event_encoder.siglip
    for module in (siglip.vision_model.embeddings, siglip.text_model, model.model.backbone.vision_model):
        module.register_forward_hook(lambda module, *_: calls.append(module))
    first = model(**placed(collator(rows))).logits
    assert len(set(calls)) == 3
    calls.clear()
    monkeypatch.setattr(Video, "decoded", None)
    assert torch.equal(model(**placed(collator(rows))).logits, first)
    assert not calls


def test_a_stale_cache_is_never_used(load, processor, tmp_path):
    def logits(model, cache, **settings):
        rows = [{"video": str(path), "question": "Which?", "answer": "red"}]
        collator = VideoCollator(processor, cache=VideoCache(tmp_path / "cache", model) if cache else None)
        return model(**placed(collator(rows))).logits

    def check(model):
        assert_close(logits(model, cache=True), logits(model, cache=False), atol=1e-4, rtol=1e-4)

    model, path = load().requires_grad_(False), write_video(tmp_path / "a.mp4", scenes(3), rate=1)
    check(model)
    before = path.stat()
    shutil.copy(write_video(tmp_path / "b.mp4", scenes(3, seed=1), rate=1), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    check(model)
    connector = model.model.backbone.connector.modality_projection.proj.weight
    for is_training in (False, True, True):
        connector.requires_grad_(is_training).data.add_(0.1)
        check(model)


@pytest.mark.parametrize("recipe", sorted(file.stem for file in RECIPES.glob("*.yaml")))
def test_every_recipe_parses_and_the_command_line_wins(recipe, tmp_path):
    _, _, training = parse(["--config", recipe, "--data", "d", "--output_dir", str(tmp_path), "--learning_rate", "0.5"])
    assert (training.learning_rate, training.lr_scheduler_type) == (0.5, "cosine")


@pytest.fixture
def words(tiny_stock, tiny_siglip, data, tmp_path):
    def words(output="out", **settings):
        settings = json.dumps({"event_encoder": tiny_siglip, **TINY_QFORMER, **settings})
        place = ["--data", data, "--output_dir", tmp_path / output, "--video_cache_dir", tmp_path / "cache"]
        return list(map(str, ["train", "--model", tiny_stock, "--settings", settings, "--dtype", "float32", *place]))

    return words


def test_a_tiny_model_overfits_through_the_command(words, data, tmp_path):
    options = ["--max_steps=120", "--learning_rate=5e-3", "--lora_dropout=0", "--lr_scheduler_type=constant"]
    subprocess.run([sys.executable, "-m", "videoscaffold", *words(), *options], check=True)
    rows = [json.loads(line) for line in data.read_text().splitlines()]
    qa = pipeline("video-qa", model=tmp_path / "out", max_new_tokens=1)
    assert [qa(data.parent / row["video"], row["question"])["answer"] for row in rows] == [
        row["answer"] for row in rows
    ]
    with pytest.raises(SystemExit, match="already holds a model"):
        main(words())


def test_the_command_trains_the_same_with_a_data_loader_worker(words, tmp_path):
    options = ["--max_steps=2", "--optim=sgd", "--learning_rate=0.05", "--lora_dropout=0"]
    command = [sys.executable, "-m", "videoscaffold", *words("worker"), *options, "--dataloader_num_workers=1"]
    subprocess.run(command, check=True)
    assert list((tmp_path / "cache").rglob("*.safetensors"))
    main([*words("alone"), *options])
    assert_close(*(load_file(tmp_path / name / "adapter_model.safetensors") for name in ("worker", "alone")))


def test_stages_build_on_one_another(words, tmp_path):
    main([*words("first", interface="qformer"), "--use_peft", "false", "--max_steps", "1"])
    for base, output in (("first", "second"), ("second", "third")):
        main([*words(output), "--model", str(tmp_path / base), "--max_steps", "1"])
    interface = pipeline("video-qa", model=tmp_path / "third").model.model.interface
    assert interface.gate is None
    assert not interface.is_untrained


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="each process needs a GPU of its own")
def test_two_processes_train_as_one_though_experts_get_no_tokens(words, tmp_path):
    settings = {
        "interface": "qformer",
        "num_experts": 8,
        "moe_routing": "top1",
        "qformer_queries": 1,
        "balance_loss_weight": 0,
    }
    shared = ["--max_steps", "3", "--optim", "sgd", "--learning_rate", "0.05", "--lora_dropout", "0"]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        "2",
    ]
    subprocess.run(
        [*launch, "-m", "videoscaffold", *words("two", **settings), *shared, "--per_device_train_batch_size", "2"],
        check=True,
        timeout=200,
    )
    main([*words("one", **settings), *shared, "--per_device_train_batch_size", "4"])
    assert_close(
        *(load_file(tmp_path / name / "adapter_model.safetensors") for name in ("one", "two")), atol=1e-4, rtol=1e-3
    )
