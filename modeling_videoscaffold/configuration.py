"""The model's settings, around the configs of its pretrained parts."""

import copy
import logging
import os
import re
from collections.abc import Mapping
from typing import Any, Literal

from huggingface_hub.dataclasses import strict
from transformers import AutoConfig, PreTrainedConfig, SiglipConfig
from transformers.configuration_utils import SubConfigSpec

from videoscaffold.processing import remote
from videoscaffold.processing.downloads import DEFAULT_EVENT_ENCODER, DEFAULT_SPEECH_MODEL, download_options, place_of
from videoscaffold.processing.processor import COMPONENTS, check_backbone

FORMAT_VERSION = 2
# What the language model sees. top_events: each one's fine, summary and coarse tokens. summary: the Q-Former's.
Form = Literal["frames", "top_events", "summary"]
THRESHOLDS = (0.45, 0.33, 0.4, 0.45)  # for each level: the best boundary F1 on the spliced videos
CLASS_TOKEN_THRESHOLD = 0.15  # at level 1; pooled embeddings differ far less than patches do

AT_LEAST_ONE = (
    "num_levels",
    "history_length",
    "glimpse_size",
    "glimpse_layers",
    "correction_size",
    "recall_frames",
    "overview_frames",
    "clip_frames",
    "memory_budget_mb",
    "picture_pixels",
    "qformer_layers",
    "qformer_queries",
    "qformer_cross_attention_frequency",
    "bank_gradient_steps",
    "num_experts",
)
CHOICES = {
    "prediction_space": ("patches", "class_token", "pixels"),
    "aggregation": ("cross_attention", "shared_query", "distance"),
    "anchor": ("error", "middle", "random"),
    "interface": ("connector", "linear", "qformer", "mean_pooling", "adaptive_pooling", "external_attention"),
    "qformer_input": ("events", "patches"),
    "moe_location": ("qformer", "language_model", "none"),
    "moe_routing": ("top1", "top2", "dense"),
}
BLIP_TYPES = ("blip-2", "instructblip", "instructblipvideo")
PRESETS: dict[str, dict[str, Any]] = {
    "temporal-recipe": {
        "interface": "qformer",
        "qformer_input": "patches",
        "qformer_init": "google-bert/bert-base-uncased",
        "qformer_layers": 12,
        "qformer_queries": 32,
        "qformer_cross_attention_frequency": 2,
        "qformer_order_bias": 0,
        "num_experts": 8,
        "moe_routing": "top2",
        "bank_size": 40,
    }
}

# SigLIP uses neither id, but transformers warns about its own defaults for them whenever it prints such a config.
logging.getLogger("transformers.configuration_utils").addFilter(
    lambda record: not re.search(r"os_token_id .* 31999\), got 4940[67]", record.getMessage())
)


def _event_encoder_config(name: str, **options: Any) -> SiglipConfig:
    settings, _ = PreTrainedConfig.get_config_dict(name, **options)
    if settings.get("model_type") != "siglip":
        raise ValueError(f"event_encoder must be a SigLIP checkpoint, but {name} is {settings.get('model_type')!r}.")
    return SiglipConfig(**settings)


def _qformer_sizes(name: str, backbone: PreTrainedConfig, **options: Any) -> dict[str, Any]:
    """The Q-Former's sizes as `qformer_init` fixes them. Its depth may be chosen lower."""
    config: Any = backbone if name == "backbone" else AutoConfig.from_pretrained(name, **options)
    if config.model_type not in ("bert", *BLIP_TYPES):
        raise ValueError(
            f"qformer_init must be a BERT, BLIP-2 or InstructBLIP model, got one of type {config.model_type!r}."
        )
    body = getattr(config, "qformer_config", config)
    settings = {
        "qformer_layers": body.num_hidden_layers,
        "qformer_hidden_size": body.hidden_size,
        "qformer_heads": body.num_attention_heads,
        "qformer_intermediate_size": body.intermediate_size,
    }
    if config.model_type in BLIP_TYPES:
        settings["qformer_order_bias"] = 0  # its queries already have their roles
        settings["qformer_queries"] = config.num_query_tokens
        settings["qformer_cross_attention_frequency"] = body.cross_attention_frequency
    return settings


@strict
class VideoScaffoldConfig(remote.Installed, PreTrainedConfig):
    """Settings of a VideoScaffold model. docs/configuration.md explains each one."""

    model_type = "videoscaffold"
    sub_configs_defaults = {  # noqa: RUF012
        "vlm_config": SubConfigSpec(config_class=AutoConfig, model_type="smolvlm"),
        "event_encoder_config": SubConfigSpec(config_class=SiglipConfig),
    }

    format_version: int = FORMAT_VERSION
    vlm_config: dict | PreTrainedConfig | None = None
    event_encoder_config: dict | PreTrainedConfig | None = None
    event_encoder: str = DEFAULT_EVENT_ENCODER
    tie_word_embeddings: bool = False

    # Segmentation
    num_levels: int = 3
    boundary_thresholds: list[float | int] | tuple[float | int, ...] = THRESHOLDS
    surprise_factor: float | int = 0.9
    history_length: int = 4
    glimpse_size: int = 64
    glimpse_layers: int = 2
    prediction_space: str = "patches"
    correction_size: int = 64
    prediction_loss_weight: float | int = 0.1

    # Consolidation
    consolidate: bool = True
    novelty_threshold: float | int = 0.5
    aggregation: str = "cross_attention"
    anchor: str = "error"

    # Memory
    memory_budget_mb: float | int = 256
    picture_pixels: int = 512 * 896
    motion: bool = True

    # Words
    audio: bool = True
    speech_model: str = DEFAULT_SPEECH_MODEL
    own_subtitles: bool = True
    screen_text: bool = True

    # Interface
    interface: str = "connector"
    qformer_input: str = "events"
    qformer_init: str = "random"
    qformer_layers: int = 4
    qformer_queries: int = 16
    qformer_hidden_size: int = 384
    qformer_heads: int = 6
    qformer_intermediate_size: int = 1024
    qformer_cross_attention_frequency: int = 1
    qformer_order_bias: float | int = 6
    bank_size: int = 20
    bank_gradient_steps: int = 16
    moe_location: str = "qformer"
    moe_routing: str = "top2"
    num_experts: int = 4
    balance_loss_weight: float | int = 0.01

    # Speed
    int8_vision: bool = True
    pack_language_model: bool = True

    # Recall
    recall: bool = True
    recall_frames: int | None = None
    overview_frames: int | None = None
    clip_frames: int | None = None
    pointed_margin: float | int = 0.05

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This checkpoint has format version {self.format_version}, and this release of videoscaffold reads up"
                f" to version {FORMAT_VERSION}. Upgrade videoscaffold."
            )
        self.format_version, self.boundary_thresholds = FORMAT_VERSION, list(self.boundary_thresholds)
        super().__post_init__(**kwargs)
        models = dict.fromkeys(("AutoModelForImageTextToText", "AutoModelForMultimodalLM"), "ForConditionalGeneration")
        self.auto_map = remote.auto_map(AutoConfig="Config", AutoModel="Model", AutoProcessor="Processor", **models)
        self.check()

    def check(self) -> None:
        """Also called by the model, since `from_pretrained` sets its keywords after the config is built."""
        for name in AT_LEAST_ONE:
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1, got {getattr(self, name)}.")
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {', '.join(allowed)}, got {getattr(self, name)!r}.")
        for name in ("bank_size", "surprise_factor"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name} must be 0 or more, got {getattr(self, name)}.")
        if not self.consolidate and not self.shows_frames:
            raise ValueError(f"interface={self.interface!r} reads events, so it needs consolidate=True.")
        if self.interface == "connector" and getattr(self.vlm_config, "model_type", None) == COMPONENTS:
            raise ValueError("A model built from components has no pretrained connector. Choose another `interface`.")
        if len(self.boundary_thresholds) < self.num_levels:
            raise ValueError(
                f"boundary_thresholds needs a value for each of {self.num_levels} levels,"
                f" got {self.boundary_thresholds}."
            )

    def get_text_config(self, decoder: bool | None = None, encoder: bool | None = None) -> PreTrainedConfig:
        assert isinstance(self.vlm_config, PreTrainedConfig)
        return self.vlm_config.get_text_config(decoder=decoder, encoder=encoder)

    @property
    def settings(self) -> dict[str, Any]:
        """What `from_pretrained` needs, beside the backbone's name, to build this model again."""
        derived = ("vlm_config", "event_encoder_config", "tie_word_embeddings")
        return {name: getattr(self, name) for name in type(self).__annotations__ if name not in derived}

    @property
    def shows_frames(self) -> bool:
        """Whether the language model sees frames, and not only the Q-Former's queries."""
        return self.interface in ("connector", "linear")

    @property
    def form(self) -> Form:
        return "summary" if not self.shows_frames else "frames" if self.recall or not self.consolidate else "top_events"

    @property
    def experts_per_token(self) -> int:
        return min(self.num_experts, {"top1": 1, "top2": 2, "dense": self.num_experts}[self.moe_routing])

    @property
    def memory_budget_bytes(self) -> float:
        return self.memory_budget_mb * 1e6

    @property
    def text_config(self) -> PreTrainedConfig:
        return self.get_text_config()

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        remote.write_module(save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)

    @classmethod
    def from_backbone(cls, vlm_config: PreTrainedConfig, **kwargs: Any) -> tuple[VideoScaffoldConfig, dict[str, Any]]:
        """Wraps a stock backbone's config. Also returns the keywords that are not settings."""
        check_backbone(vlm_config)
        names, preset = cls.__annotations__, kwargs.pop("preset", None)
        if preset is not None and preset not in PRESETS:
            raise ValueError(f"preset must be one of {', '.join(PRESETS)}, got {preset!r}.")
        chosen = {**PRESETS.get(preset, {}), **{k: v for k, v in kwargs.items() if k in names}}
        if preset and "qformer_init" not in kwargs and vlm_config.model_type in BLIP_TYPES:
            chosen["qformer_init"] = "backbone"
        source = chosen["qformer_init"] = os.fspath(chosen.get("qformer_init", "random"))
        sizes = {} if source == "random" else _qformer_sizes(source, vlm_config, **download_options(kwargs))
        joined = {"interface": "qformer", "qformer_input": "patches"} if vlm_config.model_type == COMPONENTS else {}
        settings = {**joined, **sizes, **chosen}
        if settings.get("prediction_space") == "class_token":
            settings.setdefault("boundary_thresholds", [CLASS_TOKEN_THRESHOLD, *THRESHOLDS[1:]])
            settings.setdefault("novelty_threshold", CLASS_TOKEN_THRESHOLD)
        settings["event_encoder"] = os.fspath(settings.get("event_encoder", DEFAULT_EVENT_ENCODER))
        config = cls(
            vlm_config=copy.deepcopy(vlm_config),  # a loaded model would lose its attention kernel with its own
            event_encoder_config=_event_encoder_config(settings["event_encoder"], **download_options(kwargs)),
            tie_word_embeddings=getattr(vlm_config, "tie_word_embeddings", False),
            **settings,
        )
        return config, {k: v for k, v in kwargs.items() if k not in names}

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Any:  # type: ignore[override]
        """Reads a VideoScaffold checkpoint's config, or wraps a stock backbone's."""
        stored = stored_config(pretrained_model_name_or_path, kwargs)
        if isinstance(stored, cls):
            return super().from_pretrained(pretrained_model_name_or_path, **kwargs)
        wants_unused = kwargs.pop("return_unused_kwargs", False)
        config, unused = cls.from_backbone(stored, **kwargs)
        return (config, unused) if wants_unused else config


def stored_config(name: str | os.PathLike[str], kwargs: Mapping[str, Any]) -> PreTrainedConfig:
    """A checkpoint's config as it was saved, whether VideoScaffold's or a stock backbone's."""
    return AutoConfig.from_pretrained(name, **place_of(kwargs), trust_remote_code=False)
