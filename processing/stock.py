"""A backbone's own processor, for pictures only: its video processor would need torchvision."""

import inspect
import os
import threading
from functools import lru_cache
from itertools import takewhile
from typing import Any

import transformers
from PIL import Image
from torch import Tensor
from transformers import AutoConfig, ImageProcessingMixin, PreTrainedConfig, PreTrainedTokenizerBase
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD
from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING
from transformers.models.auto.processing_auto import PROCESSOR_MAPPING

NO_TILING = {"do_image_splitting": False, "crop_to_patches": False, "do_pan_and_scan": False}
TOKEN_INPUTS = ("input_ids", "token_type_ids", "mm_token_type_ids")

# A fast tokenizer keeps its options between calls, so threads could switch off each other's handling of special tokens.
TOKENIZER_LOCK = threading.RLock()

Inputs = dict[str, Tensor]


def stored_settings(name: str | os.PathLike[str], stored: dict[str, Any], **options: Any) -> dict[str, Any] | None:
    """All that `PictureProcessor` needs, as JSON. None if the checkpoint has no image processor."""
    try:
        pictures, _ = ImageProcessingMixin.get_image_processor_dict(name, **options)
    except OSError:
        return None
    plain = {key: value for key, value in stored.items() if key != "chat_template" and not isinstance(value, dict)}
    return {**plain, "image_processor": pictures}


def derived_settings(config: Any) -> dict[str, Any]:
    """From the model's config, for processors of format version 1, which stored none."""
    vision, half = config.vision_config, {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    if config.model_type == "qwen3_vl":
        size = {"shortest_edge": 32 * 32, "longest_edge": 640 * 384}
        return {"image_processor": {**half, "patch_size": vision.patch_size, "size": size}}
    if config.model_type not in ("llava", "smolvlm"):
        raise OSError(f"{config.name_or_path} has no image processor. Save its preprocessor_config.json there too.")
    side, is_clip = vision.image_size, vision.model_type == "clip_vision_model"
    if config.model_type == "smolvlm":
        sizes = {"size": {"longest_edge": side}, "max_image_size": {"longest_edge": side}}
        return {
            "image_seq_len": (side // vision.patch_size // config.scale_factor) ** 2,
            "image_processor": sizes | half,
        }
    colours = {"image_mean": OPENAI_CLIP_MEAN, "image_std": OPENAI_CLIP_STD} if is_clip else half
    return {
        "patch_size": vision.patch_size,
        "num_additional_image_tokens": int(is_clip),
        "vision_feature_select_strategy": config.vision_feature_select_strategy,
        "image_processor": {**colours, "size": {"height": side, "width": side}, "do_center_crop": False},
    }


class PictureProcessor:
    """Prepares one picture at a time, in one piece, as the stock processor would."""

    def __init__(self, model_type: str, settings: dict[str, Any], tokenizer: PreTrainedTokenizerBase) -> None:
        kind: type[PreTrainedConfig] = type(AutoConfig.for_model(model_type))
        described = dict(settings["image_processor"])
        name = described.pop("image_processor_type", "").removesuffix("Fast").removesuffix("Pil")
        pictures: Any = getattr(transformers, f"{name}Pil", None) or IMAGE_PROCESSOR_MAPPING[kind]["pil"]  # type: ignore[call-overload]
        stock: Any = getattr(transformers, settings.get("processor_class", ""), None) or PROCESSOR_MAPPING[kind]
        lenient = type(stock.__name__, (stock,), {"check_argument_for_proper_class": lambda *_: None})
        accepted = inspect.signature(stock.__init__).parameters
        arguments = dict.fromkeys(stock.get_attributes()) | {k: v for k, v in settings.items() if k in accepted}
        self.stock: Any = lenient(
            **arguments | {"image_processor": pictures.from_dict(described), "tokenizer": tokenizer}
        )
        self.options = {key: value for key, value in NO_TILING.items() if key in pictures.valid_kwargs.__annotations__}
        if "max_image_size" in described:  # its first resize is for tiling, and would blow the picture up fourfold
            self.options["do_resize"] = False
        self.layout = lru_cache(maxsize=16)(self._layout)
        # White space around a picture's special tokens belongs in the template, where it joins with its neighbours.
        ids = self(Image.new("RGB", (64, 64)))["input_ids"][0].tolist()
        lead, trail = (list(takewhile(lambda id: str(tokenizer.decode(id)).isspace(), run)) for run in (ids, ids[::-1]))
        self._own = slice(len(lead), -len(trail) or None)
        self._in_text = tokenizer.decode(lead) + self.stock.image_token + tokenizer.decode(trail[::-1])

    def template(self, own: str) -> str:
        return own.replace(self.stock.image_token, self._in_text)

    def _call(self, picture: Image.Image, copies: int) -> Inputs:
        text, options = self.stock.image_token * copies, {"add_special_tokens": False, "return_tensors": "pt"}
        with TOKENIZER_LOCK:
            return dict(self.stock(images=[[picture] * copies], text=[text], **options, **self.options))

    def __call__(self, picture: Image.Image) -> Inputs:
        """The picture's tokens, (1, tokens) for each of TOKEN_INPUTS, with its pixels and their sizes."""
        inputs = self._call(picture, 1)
        if "batch_num_images" in inputs:  # such a processor tiles a lone picture, but not one of two
            pair = self._call(picture, 2)
            return {k: v.chunk(2, -1 if k in TOKEN_INPUTS else 0)[0] for k, v in pair.items() if k != "attention_mask"}
        return {key: value for key, value in inputs.items() if key != "attention_mask"}

    def _layout(self, size: tuple[int, int]) -> Inputs:
        """All but the pixels, for any picture of this width and height."""
        inputs = self(Image.new("RGB", size))
        return {k: v[:, self._own] if k in TOKEN_INPUTS else v for k, v in inputs.items() if "pixel" not in k}
