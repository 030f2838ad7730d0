"""Each benchmark: its reader, its files, its copy on the Hub, and how it is scored."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from ..items import Item
from . import offline, streaming
from .annotations import Hub
from .offline import Parts

Reader = Callable[[Parts], Iterable[Item]]

PARQUET = "*.parquet"
MEAN = "Accuracy is the mean over all questions."
TASK_MEAN = "Accuracy is the mean of the tasks' accuracies."
CLASSES = "Top-1 accuracy for each whole video, among the classes that the annotations hold."
CAUSAL = "No frame after a question's time is seen."
STREAMING = f"{MEAN} {CAUSAL} A proactive question is asked each second, and is right if the first yes is within 2 s."
CAPTIONS = "One caption a video, against all its references, by pycocoevalcap on Penn Treebank tokens."


class Benchmark(NamedTuple):
    """
    Attributes:
        files: The layouts of a local copy, each as patterns separated by spaces. The first that is found is read.
        frame_rate: Of folders of frames that stand in for the videos.
    """

    read: Reader
    files: Sequence[str]
    protocol: str
    hub: Hub | None = None
    frame_rate: float = 10


def _only(read: Reader, judged: bool) -> Reader:
    return lambda parts: (item for item in read(parts) if (item.kind == "judged") == judged)


_OPEN_QA = Benchmark(offline.open_qa, ("qa_test.json", "test_qa.json", "qa_val.json", "val_qa.json"), MEAN)
_CAPTIONS = Benchmark(offline.captions, ("*cap_test.json", "*cap_val.json", "test_videodatainfo.json"), CAPTIONS)
_VIDEO_MME = Benchmark(offline.video_mme, (PARQUET, "*.jsonl", "*.json"), MEAN, Hub("lmms-eval/Video-MME"))
_MLVU_FILES = ("[1-9]_*.json", PARQUET)
_STREAMING_FILES = ("questions_*.json",)
_TEMPCOMPASS = "lmms-eval/TempCompass"

BENCHMARKS = {
    "msvd-qa": _OPEN_QA,
    "msrvtt-qa": _OPEN_QA,
    "activitynet-qa": Benchmark(
        offline.activitynet_qa,
        ("test_q.json test_a.json", "*qa_test.json", PARQUET),
        MEAN,
        Hub("lmms-eval/ActivityNetQA"),
    ),
    "breakfast": Benchmark(offline.breakfast, ("test.csv", "val.json"), CLASSES),
    "coin": Benchmark(offline.coin, ("COIN.json", "*.json"), CLASSES),
    "lvu": Benchmark(
        offline.lvu, ("test.json", "*test.csv"), f"{CLASSES} {TASK_MEAN} The two regression tasks are not run."
    ),
    "mvbench": Benchmark(
        offline.mvbench,
        (" ".join(f"{task}.json" for task in offline.MVBENCH_TASKS),),
        f"{TASK_MEAN} Videos are cut to a question's start and end. No subtitles.",
        Hub("OpenGVLab/MVBench", tuple(offline.MVBENCH_TASKS), "train"),
        frame_rate=3,
    ),
    "tempcompass": Benchmark(
        _only(offline.tempcompass, judged=False),
        ("multi-choice.json yes_no.json caption_matching.json", PARQUET),
        f"{MEAN} Multiple choice, yes/no and caption matching; no judge settles unparsed replies.",
        Hub(_TEMPCOMPASS, offline.TEMPCOMPASS_TYPES[:3]),
    ),
    "tempcompass-captioning": Benchmark(
        _only(offline.tempcompass, judged=True), ("captioning.json", PARQUET), MEAN, Hub(_TEMPCOMPASS, ("captioning",))
    ),
    "video-mme": _VIDEO_MME._replace(protocol=f"{MEAN} No subtitles."),
    "video-mme-subtitles": _VIDEO_MME._replace(
        read=partial(offline.video_mme, subtitled=True), protocol=f"{MEAN} With subtitles, where a video has them."
    ),
    "mlvu": Benchmark(_only(offline.mlvu, judged=False), _MLVU_FILES, TASK_MEAN, Hub("sy1998/MLVU_dev")),
    "mlvu-generation": Benchmark(
        _only(offline.mlvu, judged=True), _MLVU_FILES, f"{TASK_MEAN} This is not the official score out of 10."
    ),
    "lvbench": Benchmark(
        offline.lvbench, ("*.meta.jsonl", "lvbench*.json", PARQUET), MEAN, Hub("lmms-eval/LVBench", split="train")
    ),
    "streamingbench": Benchmark(streaming.streamingbench, _STREAMING_FILES, f"{STREAMING} All earlier video counts."),
    "streamingbench-60s": Benchmark(
        partial(streaming.streamingbench, context_seconds=60), _STREAMING_FILES, f"{STREAMING} The last 60 s count."
    ),
    "ovo-bench": Benchmark(
        streaming.ovo_bench,
        ("ovo_bench_new.json", "ovo_bench*.json", PARQUET),
        f"Accuracy is the mean over three modes of the mean over their tasks. {CAUSAL}",
        Hub("kcz358/OVOBench", ("backward", "realtime", "forward"), has_videos=False),
    ),
    "msvd-caption": _CAPTIONS,
    "msrvtt-caption": _CAPTIONS,
    "charades-sta": Benchmark(
        offline.charades_sta,
        ("charades_sta_test.txt", "*charades*.json", PARQUET),
        "Recall at each IoU and mean IoU; no span scores 0.",
        Hub("lmms-eval/charades_sta"),
    ),
}
