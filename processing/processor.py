"""Turns chats with videos into the model's inputs."""

import inspect
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from transformers import (
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoTokenizer,
    BatchEncoding,
    BatchFeature,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    ProcessorMixin,
    SiglipTokenizer,
)

from . import remote, templates
from .downloads import DEFAULT_EVENT_ENCODER, download_options, place_of
from .media.sampling import check_rate
from .media.stills import read_picture
from .media.subtitles import read_subtitles
from .media.video import Video, source_key
from .messages import Chat, Message, Part, group_media, parts_of, said, source_of, text_of, without_media
from .questions import LETTERS, Question
from .stock import TOKENIZER_LOCK, PictureProcessor, derived_settings, stored_settings
from .times import window_between

FORMAT_VERSION = 2
COMPONENTS = "videoscaffold_components"
UNHOOKED = (COMPONENTS, "instructblip")  # backbones that take no picture's features from outside


class Asked(NamedTuple):
    """One prompt with media."""

    chat: Chat  # up to the last question. A video's part holds a Video, its "window" and its "subtitles" as lines
    ids: list[int]  # of that chat, as in `input_ids`


@dataclass(frozen=True)
class VideoBatch:
    """The value of `pixel_values_videos`: each prompt's chat, or None for one that is text alone.

    Videos stay undecoded until the model watches them, since an hour of frames would take gigabytes.
    """

    rows: Sequence[Asked | None]
    processor: VideoScaffoldProcessor

    def to(self, *args: Any, **kwargs: Any) -> VideoBatch:
        """Does nothing: the model moves each frame to its device."""
        return self

    def __repr__(self) -> str:
        return f"VideoBatch({len(self.rows)} prompts)"


def _as_prompted(chat: Chat) -> Iterator[Message]:
    """Typed options get the one form in which the model is trained and asked, and an answer's label follows suit."""
    letters: dict[str, str] = {}
    for message in chat:
        text = text_of(message)
        question = Question.parse(text) if message["role"] == "user" and text.strip() else Question("")
        if question.options:
            message = said("user", *(part for part in parts_of(message) if part["type"] != "text"), question.prompt)
        elif (label := re.match(r"\s*\(?(\w+)(?=[.):]|\s*$)", text)) and label[1] in letters:
            message = said(message["role"], text.replace(label[1], letters[label[1]], 1))
        pairs = zip(question.labels, LETTERS, strict=False)
        letters = {label: letter for label, letter in pairs if label not in question.options}
        yield message


def _has_video(chat: Chat) -> bool:
    return any(part["type"] == "video" for message in chat for part in parts_of(message))


class VideoScaffoldProcessor(remote.Installed, ProcessorMixin):
    """Tokenises chats for the language model and questions for the memory, and opens their videos.

    Args:
        tokenizer: The backbone's tokenizer.
        recall_tokenizer: The event encoder's tokenizer.
        family: The backbone's `model_type`.
        picture_settings: Those of the backbone's own processor.
        fps: Frames to take from each second of video.
    """

    tokenizer: Any
    recall_tokenizer: Any
    chat_template: str

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        recall_tokenizer: PreTrainedTokenizerBase,
        chat_template: str | None = None,
        family: str = "smolvlm",
        picture_settings: dict[str, Any] | None = None,
        fps: float = 1,
        format_version: int = FORMAT_VERSION,
    ) -> None:
        if format_version > FORMAT_VERSION:
            raise ValueError(f"This processor has format version {format_version}. Upgrade videoscaffold to read it.")
        check_rate("fps", fps)
        self.family, self.picture_settings, self.fps, self.format_version = (
            family,
            picture_settings,
            fps,
            FORMAT_VERSION,
        )
        self.auto_map, self.download_options = remote.auto_map(AutoProcessor="Processor"), dict[str, Any]()
        self._pictures: PictureProcessor | None = None
        tokenizer.padding_side = tokenizer.init_kwargs["padding_side"] = "left"
        if family in UNHOOKED:
            tokenizer.add_tokens([templates.PLACEHOLDER], special_tokens=True)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        if format_version == 1 and chat_template:
            chat_template = templates.migrated(chat_template, family)
        template = templates.fit_template(chat_template, tokenizer, takes_pictures=True)
        super().__init__(tokenizer, recall_tokenizer, chat_template=template)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pictures": None}  # for data loader workers, which prepare no pictures

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Self:  # type: ignore[override]
        """Loads a VideoScaffold checkpoint's processor, or makes one for a stock backbone."""
        name, place = pretrained_model_name_or_path, place_of(kwargs)
        settings: dict[str, Any] = {key: kwargs[key] for key in ("fps", "chat_template") if key in kwargs}
        stored, _ = cls.get_processor_dict(name, **place)
        if stored.get("processor_class") == cls.__name__:
            processor = super().from_pretrained(name, **place, **settings)
            processor.download_options = download_options(kwargs)
            return processor
        config = AutoConfig.from_pretrained(name, **place)
        if config.model_type == "videoscaffold":
            raise OSError(f"{name} holds a VideoScaffold model but no processor. Save the processor there too.")
        check_backbone(config)
        tokenizer = AutoTokenizer.from_pretrained(name, config=config, **place)
        if config.model_type in UNHOOKED:
            return cls._around(
                tokenizer, kwargs, **{"chat_template": templates.INSTRUCTBLIP, **settings}, family=config.model_type
            )
        settings.setdefault("chat_template", stored.get("chat_template") or tokenizer.chat_template)
        settings["picture_settings"] = stored_settings(name, stored, **place) or derived_settings(config)
        return cls._around(tokenizer, kwargs, family=config.model_type, **settings)

    @classmethod
    def from_components(cls, text_model: str | os.PathLike[str], fps: float = 1, **kwargs: Any) -> Self:
        """The processor for a model that `from_components` built around this language model."""
        tokenizer = AutoTokenizer.from_pretrained(text_model, **place_of(kwargs))
        template = templates.fit_template(tokenizer.chat_template, tokenizer, takes_pictures=False)
        return cls._around(tokenizer, kwargs, chat_template=template, family=COMPONENTS, fps=fps)

    @classmethod
    def _around(cls, tokenizer: PreTrainedTokenizerBase, kwargs: Mapping[str, Any], **settings: Any) -> Self:
        name, options = kwargs.get("event_encoder", DEFAULT_EVENT_ENCODER), download_options(kwargs)
        processor = cls(tokenizer, SiglipTokenizer.from_pretrained(name, **options), **settings)
        processor.download_options = options
        return processor

    @classmethod
    def for_model(cls, model: PreTrainedModel) -> Self:
        """The processor that goes with a loaded model, from the same place and revision."""
        options = {"event_encoder": model.config.event_encoder, **getattr(model, "loaded_from", {})}
        if model.name_or_path:
            return cls.from_pretrained(model.name_or_path, **options)
        if text_model := getattr(model.config.vlm_config, "text_model", None):
            return cls.from_components(text_model, **options)
        raise ValueError("This model was not loaded from a checkpoint, so pass its processor too.")

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> list[str]:
        remote.write_module(save_directory)
        return super().save_pretrained(save_directory, *args, **kwargs)

    def to_dict(self) -> dict[str, Any]:
        pictures, self._pictures = self._pictures, None  # transformers would copy it, tokenizer and all
        settings, self._pictures = super().to_dict(), pictures
        return settings

    @property
    def model_input_names(self) -> list[str]:
        return ["input_ids", "attention_mask", "pixel_values_videos"]

    def pictures(self, backbone: PreTrainedConfig) -> PictureProcessor:
        if self._pictures is None:
            self.picture_settings = self.picture_settings or derived_settings(backbone)
            self._pictures = PictureProcessor(self.family, self.picture_settings, self.tokenizer)
        return self._pictures

    def tokenize(self, text: str) -> Tensor:
        """Of a text that is no chat, in which special tokens stay text."""
        with TOKENIZER_LOCK:
            return torch.tensor(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)).long()

    def query_ids(self, texts: Sequence[str]) -> Tensor:
        """The event encoder's token ids, (rows, 64). A text that is too long is split, never cut."""
        length, rows = self.recall_tokenizer.model_max_length, []
        for text in texts:
            ids = self.recall_tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
            for start in range(0, max(1, len(ids)), length - 1):
                rows.append([*ids[start : start + length - 1], self.recall_tokenizer.eos_token_id])
        return self.recall_tokenizer.pad({"input_ids": rows}, padding="max_length", return_tensors="pt")["input_ids"]

    def encode_chats(self, chats: Sequence[Chat], **kwargs: Any) -> BatchEncoding:
        """Token ids, with a placeholder for each video or picture. Special tokens that users typed stay text."""
        options = {"padding": True, "return_tensors": "pt", "chat_template": self.chat_template, **kwargs}
        bare = [list(map(without_media, chat)) for chat in chats]
        with TOKENIZER_LOCK:
            return self.tokenizer.apply_chat_template(bare, return_dict=True, sanitize_control_tokens=True, **options)

    def chat_ids(self, chat: Chat, **kwargs: Any) -> list[int]:
        return self.encode_chats([chat], **kwargs)["input_ids"][0].tolist()

    def _render(self, chat: Chat, add_generation_prompt: bool = False, **kwargs: Any) -> str:
        options = {"chat_template": self.chat_template, "add_generation_prompt": add_generation_prompt, **kwargs}
        return self.tokenizer.apply_chat_template(list(map(without_media, chat)), tokenize=False, **options)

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
        """As `ProcessorMixin.apply_chat_template`. Also takes `fps`, and pads batches on the left by default.

        A video's part may have "start", "end" and "subtitles".
        """
        chats, is_batch = self._normalize_conversations(conversation)
        chats = [list(_as_prompted(chat)) if _has_video(chat) else chat for chat in chats]
        kwargs = {**(processor_kwargs or {}), **kwargs, "chat_template": self._resolve_chat_template(chat_template)}
        fps = kwargs.pop("fps", self.fps)
        if not tokenize:
            texts = [self._render(chat, **kwargs) for chat in chats]
            return texts if is_batch else texts[0]
        encoded = self.encode_chats(chats, **kwargs)
        return self._with_media(encoded, chats, fps) if return_dict else encoded["input_ids"]

    def __call__(
        self, text: str | Sequence[str], videos: Any = None, images: Any = None, **kwargs: Any
    ) -> BatchFeature:
        """Inputs for prompts that `apply_chat_template` has rendered as text.

        `videos` or `images` is a list with one entry for each placeholder, in order, or with one such list for each
        prompt. For a chat that mixes the two, use `apply_chat_template(tokenize=True)`.
        """
        if videos is not None and images is not None:
            raise ValueError("Pass videos or images, or use apply_chat_template(tokenize=True) for a chat with both.")
        texts, fps = [text] if isinstance(text, str) else list(text), kwargs.pop("fps", self.fps)
        kind, given = ("video", videos) if videos is not None else ("image", [] if images is None else images)
        chats = [templates.chat_in(prompt, self._render) for prompt in texts]
        slots = [[part for message in chat for part in message["content"] if "text" not in part] for chat in chats]
        for parts, sources in zip(slots, group_media(given, list(map(len, slots)), kind), strict=True):
            for part, source in zip(parts, sources, strict=True):
                part.update({"type": kind, kind: source})
        options = {"padding": True, "return_tensors": "pt", "add_special_tokens": False, **kwargs}
        with TOKENIZER_LOCK:
            return self._with_media(self.tokenizer(texts, **options), chats, fps)

    def _with_media(self, encoded: BatchEncoding, chats: Sequence[Chat], fps: float) -> BatchFeature:
        videos: dict[object, Video] = {}

        def opened(part: Part) -> Part:
            if part["type"] != "video":
                return part if part["type"] == "text" else {"type": "image", "image": read_picture(source_of(part))}
            return {
                "type": "video",
                "video": videos.setdefault(
                    source_key(source := source_of(part)), Video(source, fps, may_be_sound=True)
                ),
                "window": window_between(part.get("start"), part.get("end")),
                "subtitles": read_subtitles(part["subtitles"]) if part.get("subtitles") else [],
            }

        def asked(chat: Chat) -> Asked | None:
            chat = [{**message, "content": list(map(opened, parts_of(message)))} for message in chat]
            if all(part["type"] == "text" for message in chat for part in message["content"]):
                return None
            while chat[-1]["role"] == "assistant":
                chat.pop()
            return Asked(chat, self.chat_ids(chat, add_generation_prompt=True))

        data: dict[str, Any] = {"input_ids": encoded["input_ids"], "attention_mask": encoded["attention_mask"]}
        rows = list(map(asked, chats))
        return BatchFeature({**data, "pixel_values_videos": VideoBatch(rows, self)} if any(rows) else data)


def check_backbone(config: PreTrainedConfig) -> None:
    stock: Any = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(config), None)
    is_hooked = stock and "mm_encoder_outputs" in inspect.signature(stock.forward).parameters
    is_causal = not config.is_encoder_decoder and getattr(config, "use_decoder_only_language_model", True)
    if not (is_causal and (is_hooked or config.model_type in UNHOOKED)):
        raise ValueError(
            f"VideoScaffold cannot wrap this model of type {config.model_type!r}. It takes an image-text-to-text model"
            " with a causal language model, such as smolvlm, qwen3_vl or gemma3. For a plain language model, use"
            " from_components."
        )
