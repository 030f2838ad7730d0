"""The supplement's study of segmentation: how alike the frames of one event are, beside those of different events."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched, combinations
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm.auto import tqdm

from videoscaffold import VideoQAPipeline
from videoscaffold.modeling_videoscaffold.batching import evenly
from videoscaffold.modeling_videoscaffold.events.pixels import decompress
from videoscaffold.modeling_videoscaffold.memory.watching import EMBED_BATCH
from videoscaffold.processing import Video
from videoscaffold.processing.extras import require

from .items import Item
from .metrics import BoundaryF1
from .records import Record
from .runner import by_video

FRAMES = 120
CLUSTER_COUNTS = (8, 12, 16)
SIMILARITY_THRESHOLDS = (0.6, 0.7, 0.8)
NEIGHBOURS = 5
PROTOCOL = (
    f"Up to {FRAMES} evenly spaced frames of each video are embedded by the event encoder. Similarities are means over"
    " events, or pairs of events, and then over videos. Boundaries count within one step between those frames."
)


def cluster(embeddings: Tensor, count: int) -> Tensor:
    """Each frame's cluster by DPC-KNN: the centres are dense, and far from any denser frame."""
    distances = torch.cdist(embeddings, embeddings).square()
    nearest = distances.topk(min(NEIGHBOURS + 1, len(distances)), largest=False).values[:, 1:]
    density = (-nearest.mean(-1).nan_to_num()).exp()
    rank = density.argsort(descending=True, stable=True).argsort()  # equal frames must not all be centres
    apart = torch.where(rank[None] < rank[:, None], distances, distances.amax(-1, keepdim=True)).amin(-1)
    return distances[:, (density * apart).topk(min(count, len(distances))).indices].argmin(-1)


def similarities(embeddings: Tensor, labels: Tensor) -> tuple[float | None, float | None]:
    """The mean cosine within events of two or more frames, and between events. None where there are no such."""
    events = [F.normalize(embeddings)[labels == label] for label in labels.unique()]
    within = [float(e.sum(0).square().sum() - len(e)) / (len(e) * (len(e) - 1)) for e in events if len(e) > 1]
    between = [float(a @ b) for a, b in combinations([event.mean(0) for event in events], 2)]
    return fmean(within) if within else None, fmean(between) if between else None


def _shot_cuts(path: Path) -> list[float]:
    from scenedetect import ContentDetector, VideoOpenFailure, detect

    try:
        return [start.seconds for start, _ in detect(str(path), ContentDetector())[1:]]
    except VideoOpenFailure as error:
        raise ValueError(f"PySceneDetect cannot read {path}: {error}") from error


def _segment(qa: VideoQAPipeline, item: Item) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """The frames' times and embeddings, and each method's label for each frame."""
    stream, video = qa.stream(), Video(item.video, qa.fps, item.source_fps)
    stream.extend(video)
    moments = evenly(stream.memory.pictures.moments, FRAMES)
    encoder, times = stream.watcher.encoder, torch.tensor([m.start_seconds for m in moments], dtype=torch.float64)
    batches = ([decompress(moment.picture) for moment in batch] for batch in batched(moments, EMBED_BATCH))
    embeddings = torch.stack([look[0] for batch in batches for look in encoder.embed_pictures(batch)])

    def between(cuts: Sequence[float]) -> Tensor:
        return torch.bucketize(times + 1e-3, times.new_tensor(cuts), right=True)

    alike = F.pad(F.cosine_similarity(embeddings[1:], embeddings[:-1]), (1, 0), value=1)
    labels = {f"DPC-KNN, k = {count}": cluster(embeddings, count) for count in CLUSTER_COUNTS}
    labels |= {f"Adjacent frames, τ = {level}": (alike < level).cumsum(0) for level in SIMILARITY_THRESHOLDS}
    if isinstance(video.source, Path):
        labels["PySceneDetect"] = between(_shot_cuts(video.source))
    for level in range(1, qa.model.config.num_levels + 1):
        labels[f"EES, level {level}"] = between([event["start"] for event in stream.events(level)[1:]])
    return times, embeddings, labels


def study(qa: VideoQAPipeline, items: Sequence[Item]) -> Record:
    """For each method: "intra", "inter", their ratio "gamma", "segments" a video, and F1 where cuts are known."""
    require("eval", "scenedetect")
    rows: dict[str, list[tuple[float | None, float | None, int]]] = defaultdict(list)
    cuts: dict[str, list[tuple[list[float], list[float]]]] = defaultdict(list)
    errors, groups = [], by_video(items)
    for indices in tqdm(groups, desc="Segmenting", unit=" videos"):
        try:
            times, embeddings, labels = _segment(qa, items[indices[0]])
        except (OSError, ValueError) as error:
            errors.append(str(error))
            continue
        true = next((items[index].answers for index in indices if items[index].kind == "cuts"), None)
        for method, label in labels.items():
            rows[method].append((*similarities(embeddings, label), len(label.unique())))
            if true is not None:  # both as indices of the first frame after the cut
                found = (label.diff().nonzero()[:, 0] + 1).tolist()
                cuts[method].append((found, torch.bucketize(times.new_tensor(true), times).tolist()))

    methods = {}
    for method, measured in rows.items():
        columns = ([value for value in column if value is not None] for column in zip(*measured, strict=True))
        intra, inter, segments = (fmean(values) if values else None for values in columns)
        gamma = intra and inter and intra / inter
        methods[method] = {"intra": intra, "inter": inter, "gamma": gamma, "segments": segments}
        if cuts[method]:
            predicted, known = zip(*cuts[method], strict=True)
            methods[method] |= BoundaryF1().compute(predictions=predicted, references=known, tolerance_seconds=1)
    return {"methods": methods, "videos": len(groups), "failed": len(errors), "errors": errors, "protocol": PROTOCOL}
