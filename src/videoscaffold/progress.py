"""A progress bar for watching, on standard error."""

from collections.abc import Iterator

from tqdm.auto import tqdm

from .processing import Frame, Video


class WithProgress:
    """A video that draws a bar as it is read: always, never, or with `show=None` in a terminal only."""

    def __init__(self, video: Video, show: bool | None) -> None:
        self.video, self.hide = video, None if show is None else not show

    @property
    def end_seconds(self) -> float:
        return self.video.end_seconds

    def __iter__(self) -> Iterator[Frame]:
        with tqdm(desc="Watching", unit=" s of video", disable=self.hide, leave=False) as bar:
            for frame in self.video:
                bar.total = (
                    round(max(self.video.expected_seconds, frame.seconds)) if self.video.expected_seconds else None
                )
                bar.update(int(frame.seconds) - bar.n)
                yield frame
