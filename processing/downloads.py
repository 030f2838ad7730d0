"""The pretrained parts that are used by default, and the options with which a repository is reached."""

from collections.abc import Mapping
from typing import Any

DEFAULT_BACKBONE = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
DEFAULT_EVENT_ENCODER = "google/siglip-base-patch16-224"
DEFAULT_SPEECH_MODEL = "openai/whisper-base"
SENTENCE_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def download_options(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The download options that hold for a second repository too, unlike a revision or a subfolder."""
    return {k: kwargs[k] for k in ("cache_dir", "force_download", "local_files_only", "token") if k in kwargs}


def place_of(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The download options for the repository that was named."""
    return {**download_options(kwargs), **{key: kwargs[key] for key in ("revision", "subfolder") if kwargs.get(key)}}
