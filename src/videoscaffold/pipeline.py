"""The "video-qa" task."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from transformers import AutoProcessor, Pipeline, PreTrainedConfig, PreTrainedModel, ProcessorMixin, pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from videoscaffold.modeling_videoscaffold import VideoScaffoldConfig, VideoScaffoldForConditionalGeneration
from videoscaffold.modeling_videoscaffold.configuration import stored_config
from videoscaffold.modeling_videoscaffold.hub.adapters import adapter_base
from videoscaffold.modeling_videoscaffold.hub.loading import load_watcher, wrap
from videoscaffold.modeling_videoscaffold.modeling import VideoScaffoldPreTrainedModel
from videoscaffold.modeling_videoscaffold.reader import Reader
from videoscaffold.modeling_videoscaffold.runtime.hardware import best_device, device_for
from videoscaffold.processing import Video, VideoScaffoldProcessor
from videoscaffold.processing.downloads import DEFAULT_BACKBONE
from videoscaffold.processing.media.containers import TIMEOUT_SECONDS
from videoscaffold.processing.media.live import is_endless
from videoscaffold.processing.media.sampling import check_rate
from videoscaffold.processing.questions import Options

from .answer import Reply
from .progress import Progress, with_progress
from .rows import Row, Rows
from .stream import PathLike, Stream

if TYPE_CHECKING:
    from .endpoint import Endpoint


def _runs_as_stored(stored: PreTrainedConfig, options: dict[str, Any]) -> bool:
    """Where int8 does the work, float32 weights are best left so: they stay in their file, and take no memory."""
    is_int8 = all(options.get(name, True) for name in ("int8_vision", "pack_language_model", "consolidate"))
    is_open = (options.get("torch_dtype") or options.get("dtype") or "auto") == "auto"
    return is_int8 and is_open and stored.dtype == torch.float32 and device_for(options["device_map"]).type == "cpu"


class Unloaded(NamedTuple):
    """What `pipeline` was asked to load. Only the pipeline itself is told the device, and whether a server reads."""

    name: str
    options: dict[str, Any]
    device: None = None

    @classmethod
    def from_pretrained(cls, name: str, **options: Any) -> Unloaded:
        return cls(name, options)

    def eval(self) -> Unloaded:
        return self

    def load(self, device: Any, is_served: bool) -> VideoScaffoldPreTrainedModel:
        options = dict(self.options)
        if options.get("device_map") is None:
            options["device_map"] = best_device() if device is None else torch.device("cpu" if device == -1 else device)
        stored = None if adapter_base(self.name, options) else stored_config(self.name, options)
        is_own = stored is None or isinstance(stored, VideoScaffoldConfig)
        if options.pop("spares_memory", True) and stored and _runs_as_stored(stored, options):
            options["dtype"] = torch.float32
        loader = load_watcher if is_served and not is_own else VideoScaffoldForConditionalGeneration.from_pretrained
        return loader(self.name, **options)


class VideoQAPipeline(Pipeline):
    """Answers questions about video.

    Example:
        >>> qa = pipeline("video-qa")
        >>> qa(video="a.mp4", question="Who comes in?")
        {'answer': '...', 'evidence': [{'start': 12.0, 'end': 17.0}]}

    Args:
        endpoint: An OpenAI-compatible server that reads the evidence in place of the backbone.
        endpoint_model: The model's name there, if it has several.
        endpoint_timeout: Seconds to wait for one reply.
    """

    model: VideoScaffoldPreTrainedModel
    processor: VideoScaffoldProcessor
    _load_processor = _load_tokenizer = _load_image_processor = False  # type: ignore[assignment]
    _load_feature_extractor = _load_video_processor = False  # type: ignore[assignment]

    def __init__(
        self,
        model: PreTrainedModel | Unloaded,
        processor: ProcessorMixin | str | None = None,
        endpoint: str | None = None,
        endpoint_model: str | None = None,
        endpoint_timeout: float | None = None,
        **kwargs: Any,
    ) -> None:
        if endpoint is None and endpoint_model:
            raise ValueError("endpoint_model names a model at an endpoint, so pass that too.")
        if isinstance(model, Unloaded):
            model = model.load(kwargs.pop("device", None), endpoint is not None)
            kwargs["device"] = None if hasattr(model, "hf_device_map") else model.device
        elif not isinstance(model.config, VideoScaffoldConfig):
            model = wrap(
                VideoScaffoldForConditionalGeneration, model, VideoScaffoldConfig.from_backbone(model.config)[0]
            )
        if isinstance(processor, str):
            processor = VideoScaffoldProcessor.from_pretrained(processor, event_encoder=model.config.event_encoder)
        elif not isinstance(processor, VideoScaffoldProcessor):
            processor = VideoScaffoldProcessor.for_model(model)
        super().__init__(model=model, processor=processor, **kwargs)
        self.endpoint: Endpoint | None = None
        if endpoint is not None:
            from . import endpoint as served

            self.endpoint = served.Endpoint(
                self.model.config, self.processor, endpoint, endpoint_model, endpoint_timeout
            )

    @property
    def reader(self) -> Reader:
        return self.endpoint or self._whole_model().model.reader(self.processor)

    @property
    def generate_kwargs(self) -> dict[str, Any]:
        """Those that every question gets."""
        return self._forward_params

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        kwargs.pop("local_files_only", None)  # pipeline() hands its own option on
        watching: dict[str, Any] = {key: kwargs.pop(key) for key in ("fps", "progress", "audio") if key in kwargs}
        return watching, {**kwargs.pop("generate_kwargs", {}), **kwargs}, {}

    @property
    def fps(self) -> float:
        """Frames taken from each second, unless a call says otherwise."""
        return self._preprocess_params.get("fps", self.processor.fps)

    def stream(
        self,
        source: Any = None,
        *,
        subtitles: PathLike | None = None,
        fps: float | None = None,
        timeout: float = TIMEOUT_SECONDS,
        audio: bool | None = None,
    ) -> Stream:
        """A new stream: empty, to `push` frames into, or following a live source (see `Stream.follow`)."""
        audio = False if subtitles else self._preprocess_params.get("audio") if audio is None else audio
        stream = Stream(self.model, self.reader, audio, **self.generate_kwargs)
        if subtitles:
            stream.set_subtitles(subtitles)
        if source is not None:
            stream.follow(source, fps=self.fps if fps is None else fps, timeout=timeout)
        return stream

    def watch(
        self,
        video: Any,
        *,
        subtitles: PathLike | None = None,
        fps: float | None = None,
        progress: Progress = None,
        audio: bool | None = None,
    ) -> Stream:
        """Watches a whole video once, for any number of questions. A camera or an RTSP address is followed instead."""
        settings = self._preprocess_params
        fps = self.fps if fps is None else fps
        if is_endless(video):
            return self.stream(video, subtitles=subtitles, fps=fps, audio=audio)
        stream = self.stream(subtitles=subtitles, audio=audio)
        frames = Video(video, fps, may_be_sound=stream.senses.audio or bool(subtitles))
        shown = partial(with_progress, progress=settings.get("progress") if progress is None else progress)
        for items in stream.senses.of_whole(frames, shown):
            stream.add(items)
        stream.finish(frames)
        return stream

    def resume(self, path: PathLike) -> Stream:
        """Opens a stream that `Stream.save` wrote."""
        stream = self.stream()
        stream.restore(path)
        return stream

    def preprocess(self, input_: Sequence[Row], **kwargs: Any) -> Any:
        if all(row.get("subtitles") for row in input_):
            kwargs["subtitles"] = input_[0]["subtitles"]
        return {"stream": self.watch(input_[0]["video"], **kwargs), "rows": input_}

    def _forward(self, input_tensors: Any, **kwargs: Any) -> Any:
        stream, replies = input_tensors["stream"], []
        for row in input_tensors["rows"]:
            stream.set_subtitles(row.get("subtitles"))
            given = {key: row[key] for key in ("options", "start", "end") if row.get(key) is not None}
            replies.append(stream.ask(row["question"], **{"follow_up": False, **kwargs, **given}))
        return replies

    def postprocess(self, model_outputs: Any, **kwargs: Any) -> Any:
        return model_outputs

    def __call__(  # type: ignore[override]
        self, video: Any = None, question: str | None = None, options: Options | None = None, **kwargs: Any
    ) -> Any:
        """Answers one question, or many.

        Args:
            video: Anything that `read_frames` reads. Without `question`: a row with "video", "question" and
                optionally "options", "subtitles", "start" and "end", or a list or Dataset of such rows. A video is
                watched once for all its rows.
            question: Any text. Options typed into it count as `options`.
            options: Answers to choose among. The reply then has "choice", the index of the chosen one.
            **kwargs: `subtitles`, `start`, `end`, `fps`, `progress`, `audio`, and the arguments of `generate`.

        Returns:
            The reply of `Stream.ask`, or for several rows a list of these in the rows' order.
        """
        shared = {"options": options} | {key: kwargs.pop(key, None) for key in ("subtitles", "start", "end")}
        if question is not None:
            video = {"video": video, "question": question}
        rows = Rows(video, shared)
        for ignored in ("batch_size", "num_workers"):  # rows are batched by video instead
            kwargs.pop(ignored, None)
        watching, asking, _ = self._sanitize_parameters(**kwargs)
        replies: dict[int, Reply] = {}
        for indices in rows.by_video():
            watched = self.preprocess(
                [rows[indices[0]], *({**rows[i], "video": None} for i in indices[1:])], **watching
            )
            replies.update(zip(indices, self._forward(watched, **asking), strict=True))
        return replies[0] if rows.is_single else [replies[index] for index in sorted(replies)]

    def save_pretrained(self, save_directory: PathLike, **kwargs: Any) -> None:
        """Saves an ordinary checkpoint. The stock method would copy source files and demand `trust_remote_code`."""
        self._whole_model().save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        """Uploads the model with its processor and a card."""
        return self._whole_model().push_to_hub(repo_id, self.processor, **kwargs)

    def _whole_model(self) -> VideoScaffoldForConditionalGeneration:
        if not isinstance(self.model, VideoScaffoldForConditionalGeneration):
            raise ValueError("This pipeline's backbone is at an endpoint, so there is no checkpoint to save.")
        return self.model


AutoProcessor.register(VideoScaffoldConfig, VideoScaffoldProcessor)
PIPELINE_REGISTRY.register_pipeline(
    "video-qa",
    pipeline_class=VideoQAPipeline,
    pt_model=Unloaded,
    default={"model": (DEFAULT_BACKBONE, "main")},
    type="multimodal",
)


def load_pipeline(
    model: str | None, device: Any = None, dtype: str = "auto", fps: float | None = None, **settings: Any
) -> VideoQAPipeline:
    """`pipeline("video-qa")` from a command's arguments. `settings` are those of the config, or the endpoint's."""
    check_rate("fps", fps)
    served = {name: settings.pop(name) for name in ("endpoint", "endpoint_model") if name in settings}
    options: Any = {**served, "dtype": dtype, "model_kwargs": settings, **({"device_map": device} if device else {})}
    qa: VideoQAPipeline = pipeline("video-qa", model=model or DEFAULT_BACKBONE, **options)  # type: ignore[call-overload]
    qa.processor.fps = fps or qa.processor.fps
    return qa


def settings_of(args: Namespace) -> dict[str, Any]:
    """Those of the config that a command's arguments change."""
    settings: dict[str, Any] = {"speech_model": args.speech_model} if args.speech_model else {}
    settings |= {"audio": False} if args.no_audio else {}
    settings |= {"own_subtitles": False} if args.ignore_subtitles else {}
    return settings


def pipeline_of(args: Namespace, **settings: Any) -> VideoQAPipeline:
    served = {"endpoint": args.endpoint, "endpoint_model": args.endpoint_model}
    settings |= settings_of(args)
    return load_pipeline(args.model, settings.pop("device", args.device), args.dtype, args.fps, **served, **settings)
