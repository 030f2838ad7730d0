"""`videoscaffold train`: TRL's arguments or a YAML recipe in, an adapter or a checkpoint out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from transformers.trainer_utils import get_last_checkpoint
from trl import ModelConfig, TrlParser, get_quantization_config

from videoscaffold.modeling_videoscaffold import VideoScaffoldForConditionalGeneration
from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.downloads import DEFAULT_BACKBONE

from .data import load_examples
from .lora import lora_config, train_new_modules_only
from .trainer import VideoSFTConfig, VideoSFTTrainer

RECIPES = Path(__file__).with_name("recipes")


def _about(text: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass
class DataArguments:
    data: str = field(metadata={"help": "A JSONL, JSON, CSV or Parquet file, a videofolder, or a Hub dataset."})
    eval_data: str | None = _about("Data for --eval_strategy, in the same forms.")
    video_folder: str | None = _about("What video paths start from, if not the data file's folder.")
    time_format: str = _about("How the temporal tasks write times: clock or frames.", "clock")
    fps: float | None = _about("Frames to take from each second.")


@dataclass
class ModelArguments(ModelConfig):
    model: str | None = _about(f"A checkpoint, an adapter or a stock backbone (default: {DEFAULT_BACKBONE}).")
    vision_model: str | None = _about("An image encoder to join to --model, which is then a causal language model.")
    settings: str | None = _about('Settings of the config as JSON, such as {"preset": "temporal-recipe"}.')
    use_peft: bool = _about("Put LoRA on the language model. Without it, only the new modules train.", True)
    dtype: str | None = _about("auto, float32, bfloat16 or float16.", "auto")


def parse(argv: Sequence[str]) -> tuple[DataArguments, ModelArguments, VideoSFTConfig]:
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith("--config=") else [word])]
    if "--config" in words[:-1] and not Path(recipe := words[index := words.index("--config") + 1]).is_file():
        shipped = sorted(file.stem for file in RECIPES.glob("*.yaml"))
        if recipe not in shipped:
            raise ValueError(f"--config must be a YAML file or one of {', '.join(shipped)}, got {recipe!r}.")
        words[index] = str(RECIPES / f"{recipe}.yaml")
    groups: Any = (DataArguments, ModelArguments, VideoSFTConfig)
    parser = TrlParser(groups, prog="videoscaffold train", allow_abbrev=False)
    return parser.parse_args_and_config(words)  # type: ignore[return-value]


def _load(arguments: ModelArguments) -> VideoScaffoldForConditionalGeneration:
    name = arguments.model or arguments.model_name_or_path or DEFAULT_BACKBONE
    settings: Any = arguments.settings or {}
    options = {**(json.loads(settings) if isinstance(settings, str) else settings), "dtype": arguments.dtype}
    arguments.dtype = None if arguments.dtype == "auto" else arguments.dtype  # TRL takes it for the 4-bit compute dtype
    given = {
        "quantization_config": get_quantization_config(arguments),
        "attn_implementation": arguments.attn_implementation,
        "revision": arguments.model_revision,
    }
    options |= {key: value for key, value in given.items() if value}
    if arguments.vision_model:
        return VideoScaffoldForConditionalGeneration.from_components(arguments.vision_model, name, **options)
    return VideoScaffoldForConditionalGeneration.from_pretrained(name, **options)


def main(argv: Sequence[str]) -> None:
    data, modelling, training = parse(argv)
    reading: dict[str, Any] = {"video_folder": data.video_folder, "time_format": data.time_format, "fps": data.fps or 1}
    train_dataset = load_examples(data.data, seed=training.seed, **reading)
    eval_dataset = load_examples(data.eval_data, **reading) if data.eval_data else None

    output, resume = Path(str(training.output_dir)), training.resume_from_checkpoint
    if str(resume).lower() in ("true", "last"):
        if not (resume := get_last_checkpoint(output) if output.is_dir() else None):
            raise ValueError(f"{output} holds no checkpoint to resume from.")
    elif not resume and (output / "config.json").exists():
        raise ValueError(
            f"{output} already holds a model. Choose another --output_dir, or --resume_from_checkpoint last."
        )

    model = _load(modelling)
    processor = VideoScaffoldProcessor.for_model(model)
    processor.fps = data.fps or processor.fps
    peft_config = None
    if modelling.use_peft:
        peft_config = lora_config(
            model,
            [names] if isinstance(names := modelling.lora_target_modules, str) else names,
            r=modelling.lora_r,
            lora_alpha=modelling.lora_alpha,
            lora_dropout=modelling.lora_dropout,
            use_rslora=modelling.use_rslora,
            use_dora=modelling.use_dora,
            modules_to_save=modelling.lora_modules_to_save,
        )
    else:
        train_new_modules_only(model)
    trainer = VideoSFTTrainer(
        model,
        training,
        train_dataset=train_dataset,
        eval_dataset=eval_dataset,
        processing_class=processor,
        peft_config=peft_config,
    )
    trainer.train(resume_from_checkpoint=resume)
    trainer.save_model()
