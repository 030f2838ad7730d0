"""The model `videoscaffold` of lmms-eval, which finds it through the package's entry point."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from accelerate import PartialState
from lmms_eval.api.model import lmms
from lmms_eval.models.registry_v2 import ModelManifest
from tqdm.auto import tqdm

from videoscaffold import Stream
from videoscaffold.modeling_videoscaffold.reader import MAX_NEW_TOKENS
from videoscaffold.pipeline import load_pipeline
from videoscaffold.processing.downloads import DEFAULT_BACKBONE
from videoscaffold.processing.media.video import source_key
from videoscaffold.processing.messages import said

MANIFEST = ModelManifest("videoscaffold", simple_class_path=f"{__name__}.VideoScaffold")
GENERATION_KEYS = ("max_new_tokens", "do_sample", "num_beams")
QUESTION_KEYS = ("question", "q", "query", "question_text", "instruction", "prompt")
SAMPLING_KEYS = ("temperature", "top_p", "top_k")


def split_prompt(text: str, row: Mapping[str, Any]) -> tuple[str, str]:
    """What a task put before the row's own question, such as subtitles and instructions, and the rest."""
    asked = (value.strip() for key, value in row.items() if key.lower() in QUESTION_KEYS and isinstance(value, str))
    start = next((text.rindex(line) for value in asked if (line := value.partition("\n")[0]) and line in text), 0)
    return text[:start].removesuffix("Question: "), text[start:]


class VideoScaffold(lmms):
    """`--model_args` takes `pretrained`, `dtype`, `fps` and any setting of the config."""

    def __init__(
        self,
        pretrained: str = DEFAULT_BACKBONE,
        device: str | None = None,
        dtype: str = "auto",
        fps: float | None = None,
        batch_size: Any = None,  # requests are batched by video instead
        max_batch_size: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        state = PartialState()
        self.qa = load_pipeline(pretrained, state.device if state.num_processes > 1 else device, dtype, fps, **settings)
        self.device = self.qa.device

    def _video(self, request: Any) -> Any:
        """A task's one video, or its pictures as a list of frames, or None."""
        _, _, to_visual, doc_id, task, split = request.args
        visuals = to_visual(self.task_dict[task][split][doc_id]) or [None]
        return visuals[0] if len(visuals) == 1 and not hasattr(visuals[0], "convert") else visuals

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for index, request in enumerate(requests):
            video = self._video(request)
            groups[source_key(video)].append(index)
        replies: dict[int, str] = {}
        for indices in tqdm(groups.values(), desc="Watching", unit=" videos", disable=self.rank != 0):
            video = self._video(requests[indices[0]])
            stream = None if video is None else self.qa.watch(video, progress=False)
            replies |= {index: self._reply(stream, requests[index]) for index in indices}
        return [replies[index] for index in range(len(requests))]

    def _reply(self, stream: Stream | None, request: Any) -> str:
        text, given, _, doc_id, task, split = request.args
        keys = GENERATION_KEYS + (SAMPLING_KEYS if given.get("do_sample") else ())
        options: dict[str, Any] = {"max_new_tokens": MAX_NEW_TOKENS} | {key: given[key] for key in keys if key in given}
        if stream is None:
            reply: str = self.qa.reader.write([[said("user", text)]], **options)[0]
        else:
            context, question = split_prompt(text, self.task_dict[task][split][doc_id])
            reply = stream.ask(question, context=context, follow_up=False, **options)["answer"]
        stops = given.get("until") or []
        for stop in [stops] if isinstance(stops, str) else stops:
            reply = reply.partition(stop)[0] if stop else reply
        return reply

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        raise NotImplementedError("The videoscaffold model runs generate_until tasks only.")

    def generate_until_multi_round(self, requests: Sequence[Any]) -> list[str]:
        raise NotImplementedError("The videoscaffold model runs generate_until tasks only.")
