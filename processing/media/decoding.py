"""Decodes a container's video into upright pictures with real times."""

import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from .containers import READ_ERRORS
from .errors import DamagedVideoWarning, VideoError, check_picture_size
from .sampling import Frame, Pending, Pixels
from .skipping import can_skip, planned

BT709 = 1  # as a frame names it
# PyAV 15 heeds the source's matrix only if the target's differs, although RGB has none.
FROM_BT709: dict[str, Any] = {"src_colorspace": "ITU709", "dst_colorspace": "ITU601"}
FALLBACK_RATE = 25
THUMBNAIL_SIDE = 128
MAX_STEP_BACK_SECONDS = 1.0  # further back than this, the clock has restarted, as in recordings joined end to end
MISSING_TAIL_SECONDS = 1.0
TS_LEAD_SECONDS = 10.0  # a transport stream has no index, so a seek does not land on a keyframe
TS_PACKET_BYTES = (188, 192, 204)


def video_stream(container: InputContainer, name: str) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not streams:
        raise VideoError(f"Cannot read {name}: it has no video stream.")
    stream = streams[0]
    if stream.codec_context is None:
        raise VideoError(f"Cannot read {name}: there is no decoder for its video codec.")
    check_picture_size(name, stream.width, stream.height)
    stream.thread_type = "AUTO"
    return stream


def to_pixels(frame: av.VideoFrame, aspect: Fraction | None, reformatter: VideoReformatter, name: str) -> Pixels:
    """The frame as a player shows it: RGB, in square pixels, turned and mirrored by its display matrix."""
    width = max(1, round(frame.width * (aspect or 1)))
    check_picture_size(name, width, frame.height)
    colours = {**FROM_BT709, "src_color_range": frame.color_range} if frame.colorspace == BT709 else {}
    pixels = reformatter.reformat(frame, width=width, format="rgb24", **colours).to_ndarray()
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        xx, xy, _, yx, yy = struct.unpack_from("5i", bytes(matrix))
        if abs(xy) > abs(xx):
            pixels, xx, yy = pixels.swapaxes(0, 1), yx, xy
        pixels = pixels[:: -1 if yy < 0 else 1, :: -1 if xx < 0 else 1]
    return np.ascontiguousarray(pixels, dtype=np.uint8)


def _packets(container: InputContainer, stream: av.VideoStream, faults: set[str]) -> Iterator[av.Packet]:
    try:
        for packet in container.demux(stream):
            if packet.is_corrupt:
                faults.add("a frame's data is incomplete")
            yield packet
    except av.FFmpegError as error:
        faults.add(f"the data breaks off ({error.strerror})")
    except READ_ERRORS as error:
        faults.add(f"the data breaks off ({error})")


def _decode_past_damage(packets: Iterable[av.Packet], faults: set[str]) -> Iterator[av.VideoFrame]:
    for packet in packets:
        try:
            yield from packet.decode()
        except av.FFmpegError as error:
            faults.add(f"a frame cannot be decoded ({error.strerror})")


def _promised_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """How long the header says that the picture lasts, or zero."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    start = float(stream.start_time * stream.time_base) if stream.start_time and stream.time_base else 0.0
    if stamp := stream.metadata.get("DURATION"):  # Matroska's form, the time at which the track ends
        hours, minutes, seconds = map(float, stamp.split(":"))
        return 3600 * hours + 60 * minutes + seconds - start
    return (container.duration or 0) / av.time_base - start if len(container.streams) == 1 else 0.0


def decode(
    container: InputContainer, name: str, size_bytes: int | None = None, fps: float | None = None
) -> Iterator[Pending]:
    """The frames in display order, timed from the first one. Warns at the end if some of the video was lost.

    With `fps`, frames that `sample` would not choose at that rate may be left out.
    """
    stream, reformatter = video_stream(container, name), VideoReformatter()
    aspect = stream.sample_aspect_ratio  # the last frame may be converted after the container has closed
    usual_seconds = float(1 / (stream.guessed_rate or FALLBACK_RATE))
    faults: set[str] = set()
    origin, last, first_stamp, packets = None, None, None, _packets(container, stream, faults)
    if fps and can_skip(container, stream):
        packets = planned(packets, stream, fps, lambda: first_stamp)
    for frame in _decode_past_damage(packets, faults):
        seconds = last.end_seconds if last else 0.0  # where a frame without a usable timestamp goes
        if frame.pts is not None:
            if origin is None or frame.time - origin < seconds - MAX_STEP_BACK_SECONDS - (last.span if last else 0):
                origin, first_stamp = frame.time - seconds, None if last else frame.pts
            if last is None or frame.time - origin > last.seconds:
                seconds = frame.time - origin
        span = float(frame.duration * frame.time_base) if frame.duration and frame.time_base else usual_seconds
        last = Pending(partial(to_pixels, frame, aspect, reformatter, name), round(seconds, 6), span)
        yield last

    if last is None:
        raise VideoError(f"Cannot read {name}: {'; '.join(sorted(faults)) or 'it holds no frames'}.")
    if container.format.name == "mpegts" and size_bytes and all(size_bytes % unit for unit in TS_PACKET_BYTES):
        faults.add("it ends inside a packet")
    if (promised := _promised_seconds(container, stream)) > last.end_seconds + MISSING_TAIL_SECONDS:
        faults.add(f"its header promises {promised:.1f} s")
    if faults:
        message = f"{name} is cut short or damaged: {'; '.join(sorted(faults))}. Read {last.end_seconds:.1f} s of it."
        warnings.warn(message, DamagedVideoWarning, stacklevel=2)


def decode_between(container: InputContainer, name: str, spans: Sequence[tuple[float, float]]) -> Iterator[list[Frame]]:
    """For each span of seconds, small copies of its frames, found by seeking. Empty where seeking fails."""
    stream, reformatter = video_stream(container, name), VideoReformatter()
    first = next(_decode_past_damage(_packets(container, stream, set()), set()), None)
    for start, end in spans:
        frames: list[Frame] = []
        if first is not None and first.pts is not None and stream.time_base:
            with suppress(av.FFmpegError):
                lead = TS_LEAD_SECONDS if container.format.name == "mpegts" else 0
                container.seek(first.pts + int(max(0, start - lead) / stream.time_base), stream=stream)
                for frame in _decode_past_damage(_packets(container, stream, set()), set()):
                    if frame.pts is None or (seconds := round(frame.time - first.time, 6)) > end:
                        break
                    if seconds >= start:
                        pixels = to_pixels(frame, stream.sample_aspect_ratio, reformatter, name)
                        stride = max(1, min(pixels.shape[:2]) // THUMBNAIL_SIDE)
                        frames.append(Frame(pixels[::stride, ::stride].copy(), seconds))
        yield frames if frames and frames[0].seconds == start else []
