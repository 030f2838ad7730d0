"""Finds the videos that annotations name, whatever their folder and extension."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from videoscaffold.processing.media.folders import SUFFIXES as PICTURE_SUFFIXES

from ..items import Item

VIDEO_SUFFIXES = (".avi", ".flv", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv")
TRIMMED_MARK = "_segment"  # MVBench's folders of clips that are already cut to start and end


def _stem(name: PurePosixPath) -> str:
    return name.stem if name.suffix.lower() in VIDEO_SUFFIXES else name.name


class VideoIndex:
    """The videos, folders of frames and subtitle files under some folders, by name."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.videos: dict[str, list[Path]] = defaultdict(list)
        self.subtitles: dict[str, Path] = {}
        self.folder = folders[0]
        if not self.folder.is_dir():
            raise FileNotFoundError(f"Cannot read {self.folder}: there is no such folder.")
        for parent, _, names in (entry for folder in folders for entry in os.walk(folder, followlinks=True)):
            files = [Path(parent, name) for name in sorted(names) if not name.startswith("._")]
            for file in files:
                if file.suffix.lower() in VIDEO_SUFFIXES:
                    self.videos[file.stem].append(file)
                elif file.suffix.lower() == ".srt":
                    self.subtitles[file.stem] = file
            if files and all(file.suffix.lower() in PICTURE_SUFFIXES for file in files):
                self.videos[Path(parent).name].append(Path(parent))

    def find(self, name: str) -> Path | None:
        """Of several of one name, that whose folders agree best with the name's."""
        # ActivityNet's files add "v_", and Breakfast's P03-cam01-P03_tea may be P03/cam01/P03_tea.avi.
        forms = [PurePosixPath(form) for form in (name, f"v_{name}", re.sub(r"^(P\d+)-(\w+)-", r"\1/\2/", name))]
        wanted = next((form for form in forms if _stem(form) in self.videos), forms[0])
        found = self.videos.get(_stem(wanted), [])

        def agreement(path: Path) -> tuple[int, bool, bool]:
            pairs = zip(reversed(path.parent.parts), reversed(wanted.parent.parts), strict=False)
            shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
            return shared, path.is_file(), path.suffix == wanted.suffix

        top = max(map(agreement, found), default=None)
        best = sorted(path for path in found if agreement(path) == top)
        if top and not top[0] and (wanted is forms[2] or best[0].parent.name == "chunked_videos"):
            return None  # another camera's recording, or one of OVO-Bench's cuts, which are named by question
        if len({path.stat().st_size for path in best}) > 1 and len({path.parent for path in best}) > 1:
            raise ValueError(f"The video {name} could be {best[0]} or {best[1]}. Narrow --video_folder, or move one.")
        return best[0] if best else None

    def place(self, item: Item) -> Item:
        """The item with paths for names. A video that is not found gets a path too, and counts as missing."""
        path, subtitles = self.find(item.video), self.subtitles.get(item.subtitles or "")
        if path and path.parent.name.endswith(TRIMMED_MARK):
            item = replace(item, start_seconds=0.0, end_seconds=math.inf)
        if item.subtitles and not self.subtitles:
            raise FileNotFoundError(f"This benchmark is run with subtitles, and {self.folder} holds no .srt file.")
        video = str(path or self.folder / item.video)
        return replace(item, video=video, subtitles=str(subtitles) if subtitles else None)
