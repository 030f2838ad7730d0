"""Turns chats with videos into the model's inputs."""

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoTokenizer,
    BatchFeature,
    PreTrainedTokenizerBase,
    ProcessorMixin,
    SiglipTokenizer,
)

from .chat_formats import CHAT_FORMATS, COMPONENTS
from .media.sampling import check_rate
from .media.stills import read_picture
from .media.video import Video, source_key
from .messages import Message, group_media, media_of, text_of, without_media
from .questions import Question
from .times import Window

FORMAT_VERSION = 1
DEFAULT_EVENT_ENCODER = "google/siglip-base-patch16-224"
RECALLED_TURNS = 3
DOWNLOAD_OPTIONS = ("cache_dir", "force_download", "local_files_only", "token")

# A fast tokenizer keeps its options between calls, so threads could switch off each other's handling of special tokens.
_TOKENIZER_LOCK = threading.Lock()


class Query(NamedTuple):
    ids: Tensor  # (queries, 64)
    part_ids: Tensor  # (1 + options, 64)
    window: Window


class AskedVideo(NamedTuple):
    video: Any  # a Video, or what a training cache puts in its place
    queries: list[Query]


@dataclass(frozen=True)
class VideoBatch:
    """The value of `pixel_values_videos`: one item for each placeholder, in reading order.

    Videos stay undecoded until the model watches them, since an hour of frames would take gigabytes.
    """

    items: Sequence[Any]
    tokenize: Callable[[str], list[int]]

    def to(self, *args: Any, **kwargs: Any) -> "VideoBatch":
        """Does nothing: the model moves each frame to its device."""
        return self

    def __repr__(self) -> str:
        return f"VideoBatch({len(self.items)} items)"


def _download_options(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: kwargs[key] for key in DOWNLOAD_OPTIONS if key in kwargs}


def _recall_tokenizer(kwargs: Mapping[str, Any]) -> PreTrainedTokenizerBase:
    name = kwargs.get("event_encoder", DEFAULT_EVENT_ENCODER)
    return SiglipTokenizer.from_pretrained(name, **_download_options(kwargs))


def _template(family: str, tokenizer: Any, processor_template: str | None = None) -> str:
    """LLaVA's template belongs to its processor; its tokenizer's is the bare language model's."""
    own = processor_template if family == "llava" else processor_template or tokenizer.chat_template
    adds_bos = tokenizer.bos_token_id in tokenizer.encode("")
    return CHAT_FORMATS[family].template(own, "{{ bos_token }}" if adds_bos else "")


class VideoScaffoldProcessor(ProcessorMixin):
    """Tokenises chats for the language model and questions for recall, and opens their videos.

    Args:
        tokenizer: The backbone's tokenizer.
        recall_tokenizer: The event encoder's tokenizer.
        family: The backbone's `model_type`.
        fps: Frames to take from each second of video.
    """

    tokenizer: Any
    recall_tokenizer: Any

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        recall_tokenizer: PreTrainedTokenizerBase,
        chat_template: str | None = None,
        family: str = "smolvlm",
        fps: float = 1,
        format_version: int = FORMAT_VERSION,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"This processor has format version {format_version}. Upgrade videoscaffold to read it.")
        check_rate("fps", fps)
        self.family, self.fps, self.format_version = family, fps, format_version
        tokenizer.padding_side = tokenizer.init_kwargs["padding_side"] = "left"
        if CHAT_FORMATS[family].placeholder not in tokenizer.get_added_vocab():
            tokenizer.add_tokens([CHAT_FORMATS[family].placeholder], special_tokens=True)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        super().__init__(tokenizer, recall_tokenizer, chat_template=chat_template or _template(family, tokenizer))

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Any:  # type: ignore[override]
        """Loads a VideoScaffold checkpoint's processor, or makes one for a stock backbone."""
        name = pretrained_model_name_or_path
        options = _download_options(kwargs)
        place = {key: kwargs[key] for key in ("revision", "subfolder") if kwargs.get(key)}
        settings = {key: kwargs[key] for key in ("fps", "chat_template") if key in kwargs}
        stored, _ = cls.get_processor_dict(name, **options, **place)
        if stored.get("processor_class") == cls.__name__:
            return super().from_pretrained(name, **options, **place, **settings)
        config = AutoConfig.from_pretrained(name, **options, **place)
        if config.model_type == "videoscaffold":
            raise OSError(f"{name} holds a VideoScaffold model but no processor. Save the processor there too.")
        if config.model_type not in CHAT_FORMATS:
            supported = ", ".join(family for family in CHAT_FORMATS if family != COMPONENTS)
            raise ValueError(
                f"VideoScaffold cannot wrap a model of type {config.model_type!r}. It supports: {supported}."
            )
        tokenizer = AutoTokenizer.from_pretrained(name, config=config, **options, **place)
        settings.setdefault("chat_template", _template(config.model_type, tokenizer, stored.get("chat_template")))
        return cls(tokenizer, _recall_tokenizer(kwargs), family=config.model_type, **settings)

    @classmethod
    def from_components(cls, text_model: str | os.PathLike[str], fps: float = 1, **kwargs: Any) -> Any:
        """The processor for a model that `from_components` built around this language model."""
        tokenizer = AutoTokenizer.from_pretrained(text_model, **_download_options(kwargs))
        return cls(tokenizer, _recall_tokenizer(kwargs), family=COMPONENTS, fps=fps)

    @classmethod
    def for_model(cls, model: Any) -> Any:
        """The processor that goes with a loaded model."""
        if model.name_or_path:
            return cls.from_pretrained(model.name_or_path, event_encoder=model.config.event_encoder)
        if text_model := getattr(model.config.vlm_config, "text_model", None):
            return cls.from_components(text_model, event_encoder=model.config.event_encoder)
        raise ValueError("This model was not loaded from a checkpoint, so pass its processor too.")

    @property
    def placeholder_id(self) -> int:
        return self.tokenizer.convert_tokens_to_ids(CHAT_FORMATS[self.family].placeholder)

    @property
    def model_input_names(self) -> list[str]:
        return ["input_ids", "attention_mask", "pixel_values_videos"]

    def tokenize(self, text: str) -> list[int]:
        with _TOKENIZER_LOCK:
            return self.tokenizer.encode(text, add_special_tokens=False)

    def query_ids(self, texts: Sequence[str]) -> Tensor:
        """The event encoder's token ids, (queries, 64). A text that is too long is split, never cut."""
        length, rows = self.recall_tokenizer.model_max_length, []
        for text in texts:
            ids = self.recall_tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
            for start in range(0, max(1, len(ids)), length - 1):
                rows.append([*ids[start : start + length - 1], self.recall_tokenizer.eos_token_id])
        return self.recall_tokenizer.pad({"input_ids": rows}, padding="max_length", return_tensors="pt")["input_ids"]

    def queries(self, questions: Sequence[Question]) -> list[Query]:
        """What recall scores: the last few questions of a conversation, and never its answers."""
        return [
            Query(self.query_ids(q.queries), torch.stack([self.query_ids([part])[0] for part in q.parts]), q.window)
            for q in questions[-RECALLED_TURNS:]
        ]

    def encode_text(self, text: str) -> Any:
        """Token ids of a text that is no chat, in which special tokens stay text."""
        with _TOKENIZER_LOCK:
            return self.tokenizer(text, split_special_tokens=True, return_tensors="pt")

    def encode_chats(self, chats: Sequence[Sequence[Message]], **kwargs: Any) -> Any:
        """Token ids of chats in which a video is just {"type": "video"}. Special tokens that users typed stay text."""
        options = {"padding": True, "return_tensors": "pt", "chat_template": self.chat_template, **kwargs}
        with _TOKENIZER_LOCK:
            return self.tokenizer.apply_chat_template(chats, return_dict=True, sanitize_control_tokens=True, **options)

    def apply_chat_template(  # type: ignore[override]
        self,
        conversation: Any,
        chat_template: str | None = None,
        *,
        tokenize: bool = False,
        return_dict: bool = False,
        processor_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """As `ProcessorMixin.apply_chat_template`. Also takes `fps`, and pads batches on the left by default."""
        chats, is_batch = self._normalize_conversations(conversation)
        kwargs = {**(processor_kwargs or {}), **kwargs, "chat_template": self._resolve_chat_template(chat_template)}
        fps = kwargs.pop("fps", self.fps)
        bare = [[without_media(message) for message in chat] for chat in chats]
        if not tokenize:
            return self.tokenizer.apply_chat_template(bare if is_batch else bare[0], tokenize=False, **kwargs)
        encoded = self.encode_chats(bare, **kwargs)
        if not return_dict:
            return encoded["input_ids"]
        media = [[found for message in chat for found in media_of(message)] for chat in chats]
        said = [[text_of(message) for message in chat if message["role"] == "user"] for chat in chats]
        return self._with_media(encoded, media, said, fps)

    def __call__(
        self, text: str | Sequence[str], videos: Any = None, images: Any = None, **kwargs: Any
    ) -> BatchFeature:
        """Inputs for prompts that `apply_chat_template` has rendered as text.

        `videos` or `images` is a list with one entry for each placeholder, in order, or with one such list for each
        prompt. For a chat that mixes the two, use `apply_chat_template(tokenize=True)`.
        """
        if videos is not None and images is not None:
            raise ValueError("Pass videos or images, or use apply_chat_template(tokenize=True) for a chat with both.")
        texts, chat_format = [text] if isinstance(text, str) else list(text), CHAT_FORMATS[self.family]
        kind, given = ("video", videos) if videos is not None else ("image", [] if images is None else images)
        groups = group_media(given, [prompt.count(chat_format.placeholder) for prompt in texts], kind)
        turns = [re.findall(chat_format.user_turn, prompt, re.DOTALL) or [prompt] for prompt in texts]
        said = [[turn.replace(chat_format.placeholder, "") for turn in chat] for chat in turns]
        fps = kwargs.pop("fps", self.fps)
        with _TOKENIZER_LOCK:
            encoded = self.tokenizer(
                texts, **{"padding": True, "return_tensors": "pt", "add_special_tokens": False, **kwargs}
            )
        return self._with_media(encoded, [[(kind, source) for source in group] for group in groups], said, fps)

    def _with_media(
        self, encoded: Any, media: list[list[tuple[str, Any]]], said: list[list[str]], fps: float
    ) -> BatchFeature:
        items: list[Any] = []
        videos: dict[Any, Video] = {}
        for sources, turns in zip(media, said, strict=True):
            queries = self.queries([Question.parse(turn) for turn in turns if turn.strip()]) if sources else []
            for kind, source in sources:
                if kind == "image":
                    items.append(read_picture(source))
                else:
                    items.append(AskedVideo(videos.setdefault(source_key(source), Video(source, fps)), queries))
        data = {"input_ids": encoded["input_ids"], "attention_mask": encoded["attention_mask"]}
        return BatchFeature({**data, "pixel_values_videos": VideoBatch(items, self.tokenize)} if items else data)
