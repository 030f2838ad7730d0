"""Reports how far watching has come."""

from collections.abc import Callable, Iterator

from tqdm.auto import tqdm

from videoscaffold.processing import Frame, Video

# A bar on standard error: always, never, or for None in a terminal only. Or a function of the seconds watched and the
# length that the video claims.
Progress = bool | Callable[[float, float | None], object] | None


def with_progress(video: Video, progress: Progress) -> Iterator[Frame]:
    is_hidden = None if progress is None else callable(progress) or not progress
    with tqdm(desc="Watching", unit=" s of video", disable=is_hidden, leave=False) as bar:
        for frame in video:
            bar.total = round(max(video.expected_seconds, frame.seconds)) if video.expected_seconds else None
            bar.update(int(frame.seconds) - bar.n)
            if callable(progress):
                progress(frame.seconds, video.expected_seconds)
            yield frame
