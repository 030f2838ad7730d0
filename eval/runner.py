"""Puts a suite's questions to a system, video by video, over all processes."""

import os
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from accelerate import PartialState
from accelerate.utils import gather_object
from tqdm.auto import tqdm

from videoscaffold.identity import digest, stamp
from videoscaffold.modeling_videoscaffold.reader import Weighed
from videoscaffold.processing.media.errors import describe
from videoscaffold.processing.media.video import source_key, unwrap

from .items import Item
from .records import Journal, Record, claim
from .systems import System


def by_video(items: Sequence[Item]) -> list[list[int]]:
    """The indices of each video's items, in the order in which they fall due."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, item in enumerate(items):
        groups[source_key(item.video), item.source_fps].append(index)
    return [sorted(indices, key=lambda index: items[index].end_seconds) for indices in groups.values()]


def _keys(items: Sequence[Item], groups: Sequence[Sequence[int]]) -> dict[int, str]:
    """Names for all that a reply depends on, so that one to an edited question or video is not used again."""
    keys = {}
    for indices in groups:
        source = unwrap(items[indices[0]].video)
        video = [source_key(source), stamp(source)] if not isinstance(source, list) else list(map(stamp, source))
        for index in indices:
            asked = {k: v for k, v in vars(items[index]).items() if k not in ("video", "answers", "groups", "tags")}
            keys[index] = digest([video, asked, stamp(items[index].subtitles)])
    return keys


def _answers(system: System, items: Sequence[Item]) -> Iterator[Record]:
    """A record for each of one video's items. A failure is recorded, and costs no other item its answer."""
    viewing, start = None, time.perf_counter()
    for item in items:
        record: Record = {"video": describe(unwrap(item.video)), "question": item.question, "answers": item.answers}
        try:
            viewing = viewing or system.view(items)
            record["reply"] = reply = viewing.answer(item)
            record |= {"confidence": reply.confidence} if isinstance(reply, Weighed) else {}
        except (OSError, ValueError) as error:
            record |= {"error": str(error), "is_missing": isinstance(error, FileNotFoundError) and viewing is None}
        yield {**record, "seconds": round(time.perf_counter() - start, 3)}
        start = time.perf_counter()


def run(system: System, items: Sequence[Item], output_dir: str | os.PathLike[str] | None = None) -> list[Record]:
    """A record with a "reply" or an "error" for each item. Under `accelerate launch`, the processes share the videos.

    With `output_dir`, records are written as they come, and replies that are already there are not made again.
    """
    state, folder, groups = PartialState(), Path(output_dir) if output_dir else None, by_video(items)
    keys, journal = _keys(items, groups), Journal(folder, "predictions", state.process_index)
    if folder:
        with state.main_process_first():
            claim(folder, system.settings)
    known = {key: record for key, record in journal.read().items() if "error" not in record}
    state.wait_for_everyone()  # so that all processes share out the same work
    due = [left for indices in groups if (left := [index for index in indices if keys[index] not in known])]
    mine, fresh = due[state.process_index :: state.num_processes], []
    with tqdm(total=sum(map(len, mine)), desc="Asking", unit=" questions", disable=not state.is_main_process) as bar:
        for indices in mine:
            for index, record in zip(indices, _answers(system, [items[i] for i in indices]), strict=True):
                fresh.append({"key": keys[index], **record})
                journal.append(fresh[-1])
                bar.update()
    known |= {record["key"]: record for record in gather_object(fresh)}
    return [known[keys[index]] for index in range(len(items))]
