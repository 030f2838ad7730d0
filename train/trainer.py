"""TRL's `SFTTrainer`, taught to keep videos and to train the routers and the predictors."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers.trainer import TRAINING_ARGS_NAME
from transformers.trainer_utils import HubStrategy
from trl import SFTConfig, SFTTrainer

from videoscaffold.modeling_videoscaffold import VideoScaffoldForConditionalGeneration
from videoscaffold.modeling_videoscaffold.hub.card import make_card
from videoscaffold.modeling_videoscaffold.runtime.hardware import best_device, best_dtype
from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.media.video import undecoded

from .cache import VideoCache
from .collator import VideoCollator
from .lora import NEW_MODULES

DEFAULT_BATCH = 8  # as in transformers


@dataclass
class VideoSFTConfig(SFTConfig):
    """`SFTConfig` with defaults that suit LoRA and the hardware, and with the video cache's settings."""

    learning_rate: float = 2e-4
    per_device_train_batch_size: int = field(  # type: ignore[assignment]
        default=None,
        metadata={"help": "By default 8, which a CPU reads one row at a time."},
    )
    hub_strategy: HubStrategy | str = "end"  # the pushes in between would upload a pickle of these arguments
    cache_videos: bool = field(default=True, metadata={"help": "Keep decoded frames and frozen outputs on disk."})
    video_cache_dir: str | None = field(default=None, metadata={"help": "By default, in the Hugging Face cache."})
    max_skipped_share: float = field(
        default=0.01, metadata={"help": "Unreadable videos allowed during training, as a share of the rows."}
    )

    def __post_init__(self) -> None:
        device = torch.device("cpu") if self.use_cpu else best_device()
        self.use_cpu = device.type == "cpu"
        if self.bf16 is None:
            self.bf16 = not self.use_cpu and not self.fp16 and best_dtype(device) == torch.bfloat16
        if self.gradient_checkpointing is None and self.activation_checkpointing is None:
            self.activation_checkpointing = self.use_cpu  # on a GPU, it would only slow a prompt of a few frames
        if self.per_device_train_batch_size is None:  # the same steps, without padding and in far less memory
            self.per_device_train_batch_size = 1 if self.use_cpu else DEFAULT_BATCH
            self.gradient_accumulation_steps *= DEFAULT_BATCH // self.per_device_train_batch_size
        super().__post_init__()


def _layer_classes(decoder: torch.nn.Module) -> set[str]:
    stacks = (module for module in decoder.modules() if isinstance(module, torch.nn.ModuleList))
    layers = max(stacks, key=lambda stack: sum(weights.numel() for weights in stack.parameters()))
    return {type(layer).__name__ for layer in layers}


class VideoSFTTrainer(SFTTrainer):
    """Takes `SFTTrainer`'s arguments, with a loaded model and its processor. Rows are as `VideoCollator` reads them."""

    model: Any

    def __init__(
        self,
        model: VideoScaffoldForConditionalGeneration | PeftModel,
        args: SFTConfig,
        *,
        train_dataset: Any,
        processing_class: VideoScaffoldProcessor,
        **kwargs: Any,
    ) -> None:
        args.dataset_kwargs = {"skip_prepare_dataset": True}
        args.remove_unused_columns = False
        args.ddp_find_unused_parameters = True  # an expert may get no tokens, and a video may have no second event
        share = getattr(args, "max_skipped_share", VideoSFTConfig.max_skipped_share)
        allowed = math.floor(share * len(train_dataset)) if hasattr(train_dataset, "__len__") else 0
        collator = VideoCollator(processing_class, args.max_length, max_skipped_videos=allowed)
        kwargs["data_collator"] = kwargs.get("data_collator") or collator
        kwargs["eval_dataset"] = undecoded(kwargs.get("eval_dataset"))
        is_float16 = any(weights.dtype == torch.float16 for weights in model.parameters())
        if is_float16:  # small gradients round to zero unless the loss is scaled
            args.fp16, args.bf16, args.mixed_precision = True, False, "fp16"
        super().__init__(
            model, args, train_dataset=undecoded(train_dataset), processing_class=processing_class, **kwargs
        )
        if is_float16 and self.accelerator.scaler is None and not self.is_deepspeed_enabled:
            raise ValueError(
                f"Training float16 weights needs loss scaling, which the device {args.device.type} lacks. Load the"
                " model in float32 or bfloat16 (--dtype)."
            )
        for weights in self.model.parameters():
            if args.fp16 and weights.requires_grad:
                weights.data = weights.data.float()

        self.scaffold: VideoScaffoldForConditionalGeneration = getattr(
            self.model, "get_base_model", lambda: self.model
        )()
        for name in NEW_MODULES:
            getattr(self.scaffold.model, name).float()
        self.scaffold._no_split_modules = _layer_classes(self.scaffold.model.get_decoder())  # what FSDP wraps
        if getattr(args, "cache_videos", True) and self.scaffold.config.consolidate:
            collator.cache = VideoCache(
                getattr(args, "video_cache_dir", None), self.scaffold, args.mixed_precision, processing_class
            )
        if isinstance(self.model, PeftModel):
            self.scaffold.config.has_lora = True
            base = self.scaffold.name_or_path or getattr(self.scaffold.config.vlm_config, "text_model", "")
            if not base:
                raise ValueError("An adapter could never be loaded without its base. Save the model and load it first.")
            for config in self.model.peft_config.values():
                config.base_model_name_or_path = str(Path(base).resolve()) if Path(base).is_dir() else base

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        """TRL's fused loss never runs the outer `forward`, so the extra losses are taken from the inner model."""
        seen = []

        def note(_: Any, __: Any, outputs: Any) -> None:
            if (extra := outputs.extra_loss) is not None:
                seen.append(outputs)
                # Makes the routers and predictors reachable from the outputs, where DDP looks for unused weights.
                outputs.last_hidden_state = outputs.last_hidden_state + 0 * extra.to(outputs.last_hidden_state)

        with self.scaffold.model.register_forward_hook(note):
            result = super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        if return_outputs or not seen:
            return result
        outputs, metrics = seen[0], self._metrics["train"]
        for name in ("balance_loss", "prediction_loss"):
            if (value := getattr(outputs, name)) is not None:
                metrics[name].append(value.item())
        if outputs.expert_usage is not None:
            metrics["busiest_expert_share"].append(outputs.expert_usage.amax(-1).mean().item())
        steps = 1 if num_items_in_batch is None else self.current_gradient_accumulation_steps
        return result + outputs.extra_loss.to(result.device) / steps

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Any] | None = None) -> None:
        super()._save(output_dir, state_dict)
        if self.args.should_save:
            folder = Path(output_dir or str(self.args.output_dir))
            self.scaffold.config.save_pretrained(folder)  # an adapter alone does not say how its base was wrapped
            (folder / TRAINING_ARGS_NAME).unlink()  # a pickle, which nothing reads back
            self._write_card(folder)

    def _write_card(self, folder: Path) -> None:
        name = self.hub_model_id or self.args.hub_model_id or Path(str(self.args.output_dir)).name
        make_card(self.scaffold, name, isinstance(self.model, PeftModel)).save(folder / "README.md")

    def create_model_card(self, *args: Any, **kwargs: Any) -> None:
        if self.is_world_process_zero():
            self._write_card(Path(str(self.args.output_dir)))
