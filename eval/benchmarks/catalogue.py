"""Each benchmark: its reader, its files, its copy on the Hub, and how it is scored."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from ..items import Item
from . import offline, streaming
from .annotations import Annotation, Hub, Portions, rows_of

PARQUET = ("test*.parquet", "*.parquet")
MEAN = "Accuracy is the mean over all questions."
TASK_MEAN = "Accuracy is the mean of the tasks' accuracies."
CLASSES = "Top-1 accuracy for each whole video, among the classes that the annotations hold."
CAUSAL = "No frame after a question's time is seen."
STREAMING = f"{MEAN} {CAUSAL} A proactive question is asked each second, and is right if the first yes is within 2 s."
CAPTIONS = "One caption a video, against all its references, by pycocoevalcap on Penn Treebank tokens."


class Benchmark(NamedTuple):
    """
    Attributes:
        read: Gives the items of one of `rows`. `gather` then sees them all.
        files: The layouts of a local copy, each as patterns separated by spaces. The first that is found is read.
        size: The published number of questions.
        frame_rate: Of folders of frames that stand in for the videos.
    """

    read: Callable[[Annotation], Iterable[Item]]
    files: Sequence[str]
    protocol: str
    size: int | None = None
    hub: Hub | None = None
    rows: Callable[[Portions], Iterable[Annotation]] = rows_of
    gather: Callable[[Sequence[Item]], Iterable[Item]] = iter
    frame_rate: float = 10


_Classes = partial(Benchmark, gather=offline.among_classes)
_Captions = partial(
    Benchmark,
    offline.caption,
    ("*cap_test.json", "*cap_val.json", "test_videodatainfo.json"),
    CAPTIONS,
    rows=offline.caption_rows,
    gather=offline.by_video,
)
_OpenQA = partial(Benchmark, offline.open_qa, ("qa_test.json", "test_qa.json", "qa_val.json", "val_qa.json"), MEAN)
_VIDEO_MME = Benchmark(
    offline.video_mme, (*PARQUET, "*.jsonl", "*.json"), f"{MEAN} No subtitles.", 2700, Hub("lmms-eval/Video-MME")
)
_STREAMING = Benchmark(
    streaming.streamingbench,
    (" ".join(f"questions_{part}.json" for part in ("real", "omni", "sqa", "proactive")), "questions_*.json"),
    f"{STREAMING} All earlier video counts.",
    4500,
    rows=streaming.streamingbench_rows,
)
_MLVU_FILES = ("[1-9]_*.json", *PARQUET)
_TEMPCOMPASS = "lmms-eval/TempCompass"

BENCHMARKS = {
    "msvd-qa": _OpenQA(13157),
    "msrvtt-qa": _OpenQA(72821),
    "activitynet-qa": Benchmark(
        offline.activitynet_qa,
        ("test_q.json test_a.json", "*qa_test.json", *PARQUET),
        MEAN,
        8000,
        Hub("lmms-eval/ActivityNetQA"),
        offline.activitynet_rows,
    ),
    "breakfast": _Classes(offline.breakfast, ("test.csv", "val.json"), CLASSES, 355),
    "coin": _Classes(offline.coin, ("COIN.json", "*.json"), CLASSES, 2797, rows=offline.coin_rows),
    "lvu": _Classes(
        offline.lvu, ("test.json", "*test.csv"), f"{CLASSES} {TASK_MEAN} The two regression tasks are not run."
    ),
    "mvbench": Benchmark(
        offline.mvbench,
        (" ".join(f"{task}.json" for task in offline.MVBENCH_TASKS),),
        f"{TASK_MEAN} Videos are cut to a question's start and end. No subtitles.",
        4000,
        Hub("OpenGVLab/MVBench", tuple(offline.MVBENCH_TASKS), "train", revision="video"),
        frame_rate=3,
    ),
    "tempcompass": Benchmark(
        offline.tempcompass,
        ("multi-choice.json yes_no.json caption_matching.json", *PARQUET),
        f"{MEAN} Multiple choice, yes/no and caption matching; no judge settles unparsed replies.",
        5536,
        Hub(_TEMPCOMPASS, offline.TEMPCOMPASS_TYPES[:3]),
        offline.tempcompass_rows,
    ),
    "tempcompass-captioning": Benchmark(
        partial(offline.tempcompass, judged=True),
        ("captioning.json", *PARQUET),
        MEAN,
        2004,
        Hub(_TEMPCOMPASS, ("captioning",)),
        offline.tempcompass_rows,
    ),
    "video-mme": _VIDEO_MME,
    "video-mme-subtitles": _VIDEO_MME._replace(
        read=partial(offline.video_mme, subtitled=True), protocol=f"{MEAN} With subtitles, where a video has them."
    ),
    "mlvu": Benchmark(offline.mlvu, _MLVU_FILES, TASK_MEAN, 2175, Hub("sy1998/MLVU_dev")),
    "mlvu-generation": Benchmark(
        partial(offline.mlvu, judged=True), _MLVU_FILES, f"{TASK_MEAN} This is not the official score out of 10.", 418
    ),
    "lvbench": Benchmark(
        offline.lvbench,
        ("*.meta.jsonl", "lvbench_clean.json", "lvbench*.json", *PARQUET),
        MEAN,
        1549,
        Hub("lmms-eval/LVBench", split="train"),
        offline.lvbench_rows,
    ),
    "streamingbench": _STREAMING,
    "streamingbench-60s": _STREAMING._replace(
        read=partial(streaming.streamingbench, context_seconds=60), protocol=f"{STREAMING} The last 60 s count."
    ),
    "ovo-bench": Benchmark(
        streaming.ovo_bench,
        ("ovo_bench_new.json", "ovo_bench.json", "ovo_bench*.json", *PARQUET),
        f"Accuracy is the mean over three modes of the mean over their tasks. {CAUSAL}",
        hub=Hub("kcz358/OVOBench", ("backward", "realtime", "forward"), has_videos=False),
    ),
    "msvd-caption": _Captions(670),
    "msrvtt-caption": _Captions(2990),
    "charades-sta": Benchmark(
        offline.charades_sta,
        ("charades_sta_test.txt", "*charades*.json", *PARQUET),
        "Recall at each IoU and mean IoU; no span scores 0.",
        3720,
        Hub("lmms-eval/charades_sta"),
    ),
}
