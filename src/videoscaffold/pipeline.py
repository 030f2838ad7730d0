"""The "video-qa" task."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers import AutoProcessor, Pipeline, pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from videoscaffold.modeling_videoscaffold import VideoScaffoldConfig, VideoScaffoldForConditionalGeneration
from videoscaffold.modeling_videoscaffold.configuration import DEFAULT_BACKBONE
from videoscaffold.modeling_videoscaffold.loading import wrap
from videoscaffold.processing import Video, VideoScaffoldProcessor
from videoscaffold.processing.media.containers import TIMEOUT_SECONDS
from videoscaffold.processing.media.live import is_endless
from videoscaffold.processing.media.sampling import check_rate

from . import storage
from .answering import Reply
from .progress import Progress, with_progress
from .rows import Row, Rows
from .stream import PathLike, Stream


class VideoQAPipeline(Pipeline):
    """Answers questions about video.

    Example:
        >>> qa = pipeline("video-qa")
        >>> qa(video="a.mp4", question="Who comes in?")
        {'answer': '...', 'evidence': [{'start': 12.0, 'end': 17.0}]}
    """

    processor: Any
    _load_processor = None  # try it: a stock backbone's own needs torchvision and is not used
    _load_tokenizer = _load_image_processor = _load_feature_extractor = _load_video_processor = False  # type: ignore[assignment]

    def __init__(self, model: Any, processor: Any = None, **kwargs: Any) -> None:
        if not isinstance(model.config, VideoScaffoldConfig):
            model = wrap(
                VideoScaffoldForConditionalGeneration, model, VideoScaffoldConfig.from_backbone(model.config)[0]
            )
        if not isinstance(processor, VideoScaffoldProcessor):
            processor = VideoScaffoldProcessor.for_model(model)
        super().__init__(model=model, processor=processor, **kwargs)

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        kwargs.pop("local_files_only", None)  # pipeline() hands its own option on
        watching: dict[str, Any] = {key: kwargs.pop(key) for key in ("fps", "progress") if key in kwargs}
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
    ) -> Stream:
        """A new stream: empty, to `push` frames into, or following a live source (see `Stream.follow`)."""
        stream = Stream(self.model, self.processor, **self._forward_params)
        if subtitles:
            stream.set_subtitles(subtitles)
        if source is not None:
            stream.follow(source, fps=self.fps if fps is None else fps, timeout=timeout)
        return stream

    def watch(
        self, video: Any, *, subtitles: PathLike | None = None, fps: float | None = None, progress: Progress = None
    ) -> Stream:
        """Watches a whole video once, for any number of questions. A camera or an RTSP address is followed instead."""
        settings = self._preprocess_params
        fps = self.fps if fps is None else fps
        if is_endless(video):
            return self.stream(video, subtitles=subtitles, fps=fps)
        stream = self.stream(subtitles=subtitles)
        frames = Video(video, fps)
        stream.extend(with_progress(frames, settings.get("progress") if progress is None else progress))
        stream._finish(frames)
        return stream

    def resume(self, path: PathLike) -> Stream:
        """Opens a stream that `Stream.save` wrote."""
        stream = self.stream()
        stream._state = storage.load(self.model, path)
        return stream

    def preprocess(self, input_: Sequence[Row], **kwargs: Any) -> Any:
        return {"stream": self.watch(input_[0]["video"], **kwargs), "rows": input_}

    def _forward(self, input_tensors: Any, **kwargs: Any) -> Any:
        stream, replies = input_tensors["stream"], []
        for row in input_tensors["rows"]:
            stream.set_subtitles(row.get("subtitles"))
            given = {key: row[key] for key in ("options", "start", "end") if row.get(key) is not None}
            replies.append(stream.ask(row["question"], **(kwargs | given)))
        return replies

    def postprocess(self, model_outputs: Any, **kwargs: Any) -> Any:
        return model_outputs

    def __call__(  # type: ignore[override]
        self, video: Any = None, question: str | None = None, options: Sequence[str] | None = None, **kwargs: Any
    ) -> Any:
        """Answers one question, or many.

        Args:
            video: Anything that `read_frames` reads. Without `question`: a row with "video", "question" and
                optionally "options", "subtitles", "start" and "end", or a list or Dataset of such rows. A video is
                watched once for all its rows.
            question: Any text. Options typed into it count as `options`.
            options: Answers to choose among. The reply then has "choice", the index of the chosen one.
            **kwargs: `subtitles`, `start`, `end`, `fps`, `progress`, and the arguments of `generate`.

        Returns:
            {"answer", "evidence"}, or for several rows a list of these in the rows' order.
        """
        shared = {"options": options} | {key: kwargs.pop(key, None) for key in ("subtitles", "start", "end")}
        if question is not None:
            video = {"video": video, "question": question}
        is_single = isinstance(video, Mapping)
        rows = Rows([video] if is_single else video, shared)
        for ignored in ("batch_size", "num_workers"):  # rows are batched by video instead
            kwargs.pop(ignored, None)
        watching, asking, _ = self._sanitize_parameters(**kwargs)
        replies: dict[int, Reply] = {}
        for indices in rows.by_video():
            watched = self.preprocess(
                [rows[indices[0]], *({**rows[i], "video": None} for i in indices[1:])], **watching
            )
            replies.update(zip(indices, self._forward(watched, **asking), strict=True))
        return replies[0] if is_single else [replies[index] for index in sorted(replies)]

    def save_pretrained(self, save_directory: PathLike, **kwargs: Any) -> None:
        """Saves an ordinary checkpoint. The stock method would copy source files and demand `trust_remote_code`."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        """Uploads the model with its processor and a card."""
        return self.model.push_to_hub(repo_id, self.processor, **kwargs)


AutoProcessor.register(VideoScaffoldConfig, VideoScaffoldProcessor)
PIPELINE_REGISTRY.register_pipeline(
    "video-qa",
    pipeline_class=VideoQAPipeline,
    pt_model=VideoScaffoldForConditionalGeneration,
    default={"model": (DEFAULT_BACKBONE, "main")},
    type="multimodal",
)


def load_pipeline(
    model: str | None, device: Any = None, dtype: str = "auto", fps: float | None = None, **settings: Any
) -> Any:
    """`pipeline("video-qa")` from a command's arguments. `settings` are those of the config."""
    check_rate("fps", fps)
    options: Any = {"dtype": dtype, "model_kwargs": settings, **({"device_map": device} if device else {})}
    qa: Any = pipeline("video-qa", model=model or DEFAULT_BACKBONE, **options)  # type: ignore[call-overload]
    qa.processor.fps = fps or qa.processor.fps
    return qa
