"""What reading a video raises and warns."""

MAX_PIXELS = 8192 * 4320


class VideoError(ValueError):
    """A video cannot be read. The message names the video and the cause."""


class DamagedVideoWarning(UserWarning):
    """Part of a video cannot be read. The frames that it does hold were returned."""


def check_picture_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise VideoError(
            f"Cannot read {name}: its {width}x{height} picture is over the limit of {MAX_PIXELS:,} pixels (8192x4320)."
        )
