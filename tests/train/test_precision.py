import pytest
import torch
import yaml
from accelerate import FullyShardedDataParallelPlugin
from accelerate.state import AcceleratorState
from accelerate.utils.fsdp_utils import fsdp2_prepare_auto_wrap_policy
from peft.utils.other import fsdp_auto_wrap_policy
from support import LAYERS, ROOT
from transformers import AutoConfig, AutoModel

from videoscaffold.train import VideoSFTConfig, VideoSFTTrainer, load_examples, lora_config
from videoscaffold.train.trainer import _layer_classes

pytestmark = pytest.mark.filterwarnings("ignore::videoscaffold.UntrainedInterfaceWarning")


@pytest.fixture
def build(processor, data, tmp_path, monkeypatch):
    def build(model, use_peft=True, **arguments):
        args = VideoSFTConfig(tmp_path, max_steps=4, learning_rate=1e-3, logging_steps=1, use_cpu=True, **arguments)
        peft_config = lora_config(model) if use_peft else None
        return VideoSFTTrainer(
            model, args, train_dataset=load_examples(data), processing_class=processor, peft_config=peft_config
        )

    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", tmp_path)
    yield build
    AcceleratorState._reset_state(reset_partial_state=True)


def test_float16_is_refused_without_a_scaler(build, load):
    with pytest.raises(ValueError, match=r"loss scaling.*cpu.*--dtype"):
        build(load(dtype=torch.float16))


@pytest.mark.parametrize("use_peft", [True, False])
def test_float16_trains_float32_weights_under_a_scaler(build, load, monkeypatch, use_peft):
    create = VideoSFTTrainer.create_accelerator_and_postprocess

    def as_on_a_gpu(trainer):
        create(trainer)
        if trainer.accelerator.mixed_precision == "fp16":
            trainer.accelerator.native_amp, trainer.accelerator.scaler = True, torch.amp.GradScaler("cpu", 256)

    monkeypatch.setattr(VideoSFTTrainer, "create_accelerator_and_postprocess", as_on_a_gpu)
    trainer = build(load(dtype=torch.float16), use_peft, bf16=True)
    trainer.train()
    assert {weights.dtype for weights in trainer.model.parameters() if weights.requires_grad} == {torch.float32}
    assert trainer.accelerator.scaler.state_dict()["_growth_tracker"] == 4  # no step overflowed
    assert trainer.state.log_history[-2]["loss"] < trainer.state.log_history[0]["loss"]


@pytest.mark.parametrize("settings", [{}, {"moe_location": "language_model"}], ids=str)
def test_the_fsdp_example_wraps_the_language_model_s_layers_only(build, load, settings):
    example = yaml.safe_load((ROOT / "examples" / "accelerate_fsdp.yaml").read_text())["fsdp_config"]
    plugin = FullyShardedDataParallelPlugin(
        fsdp_version=example["fsdp_version"],
        auto_wrap_policy=example["fsdp_auto_wrap_policy"],
        transformer_cls_names_to_wrap=example.get("fsdp_transformer_layer_cls_to_wrap"),
        sync_module_states=False,
    )
    assert plugin.transformer_cls_names_to_wrap is None
    trainer = build(load(**settings))
    layers = list(trainer.scaffold.model.get_decoder().layers)
    plugin.set_auto_wrap_policy(trainer.model)
    assert list(filter(fsdp2_prepare_auto_wrap_policy(plugin, trainer.model), trainer.model.modules())) == layers
    peft_policy = fsdp_auto_wrap_policy(trainer.model)
    assert [m for m in trainer.model.modules() if list(m.children()) and peft_policy(m, False, 0)] == layers


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("qwen2", "Qwen2DecoderLayer"),
        ("qwen3_vl_text", "Qwen3VLTextDecoderLayer"),
        ("opt", "OPTDecoderLayer"),
        ("gpt2", "GPT2Block"),
    ],
)
def test_the_layers_of_any_language_model_are_found(kind, name):
    with torch.device("meta"):
        assert _layer_classes(AutoModel.from_config(AutoConfig.for_model(kind, **LAYERS))) == {name}
