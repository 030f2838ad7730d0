"""A progress bar for watching, on standard error."""

from collections.abc import Iterator

from tqdm.auto import tqdm

from .processing import Frame, Video


def with_progress(video: Video, show: bool | None) -> Iterator[Frame]:
    """The video's frames, with a bar drawn always, never, or for `show=None` in a terminal only."""
    with tqdm(desc="Watching", unit=" s of video", disable=None if show is None else not show, leave=False) as bar:
        for frame in video:
            bar.total = round(max(video.expected_seconds, frame.seconds)) if video.expected_seconds else None
            bar.update(int(frame.seconds) - bar.n)
            yield frame
