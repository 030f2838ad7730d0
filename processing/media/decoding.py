"""Decodes the track that a player would choose, and notices what is missing from it."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from .clock import Tap, may_jump, timed_frames, timed_packets, usual_seconds
from .display import Display
from .errors import DECODER_LIMITS, DamagedVideoWarning, VideoError, check_picture_size
from .sampling import BLANK_SIZE, Pending
from .skipping import can_skip, is_indexed, near, planned

MISSING_TAIL_SECONDS = 1.0  # a header's length is not exact, so a smaller shortfall is no damage
SEEK_LEAD_FRAMES = 8  # a frame may be stored after a keyframe that is shown later
LIGHT_PIXELS, FEW_CORES = 640 * 480, 2  # up to these, a thread for each frame costs more than it gains
TS_PACKET_BYTES = (188, 192, 204)  # plain, with M2TS's time code, and with error correction
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own ignore WebM's transparency


def _promised_seconds(container: InputContainer, stream: av.VideoStream) -> float:
    """How long the header says that the picture lasts, or zero."""
    if stream.duration and stream.time_base and container.format.name != "asf":  # whose tracks share one length
        return float(stream.duration * stream.time_base)
    start = float(stream.start_time * stream.time_base) if stream.start_time and stream.time_base else 0.0
    with suppress(KeyError, ValueError):  # Matroska's form, the time at which the track ends
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return 3600 * hours + 60 * minutes + seconds - start
    return (container.duration or 0) / av.time_base - start if len(container.streams) == 1 else 0.0


def video_stream(container: InputContainer, name: str) -> av.VideoStream:
    """A moving picture before a still, then the track that is marked as the default, then the largest."""

    def merit(stream: av.VideoStream) -> tuple[int, ...]:
        if (context := stream.codec_context) is None:
            return ()
        is_still = stream.frames == 1 or 0 < _promised_seconds(container, stream) < 1.5 * usual_seconds(stream)
        return not is_still, bool(stream.disposition & Disposition.default), context.width * context.height

    if not (streams := _moving_pictures(container)):
        raise VideoError(f"Cannot read {name}: it has no video stream.")
    if (context := (stream := max(streams, key=merit)).codec_context) is None:
        raise VideoError(f"Cannot read {name}: there is no decoder for its video codec.")
    check_picture_size(name, context.width, context.height)
    is_light = context.width * context.height <= LIGHT_PIXELS and (os.cpu_count() or 1) <= FEW_CORES
    context.thread_type = "SLICE" if is_light else "AUTO"
    return stream


def _frames(packets: Iterable[Any], stream: av.VideoStream, name: str, faults: set[str]) -> Iterator[Pending]:
    """Decodes past damage. A None among the packets empties the decoder."""
    context: Any = stream.codec_context
    if context.name in ALPHA_DECODERS and "1" in (stream.metadata.get(key) for key in ("alpha_mode", "ALPHA_MODE")):
        context = av.CodecContext.create(ALPHA_DECODERS[context.name], "r")
    if not context.is_open:
        context.options = dict(DECODER_LIMITS)

    def decoded() -> Iterator[av.VideoFrame]:
        for packet in chain(packets, [None]):
            try:
                yield from context.decode(packet)
            except av.FFmpegError as error:
                faults.add(f"a frame cannot be decoded ({error.strerror})")
            if packet is None:
                context.flush_buffers()

    display = Display(stream, name)
    return timed_frames(((frame, display.loader(frame)) for frame in decoded()), stream)


def _moving_pictures(container: InputContainer) -> list[av.VideoStream]:
    return [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]


def is_sound_only(container: InputContainer) -> bool:
    return bool(container.streams.audio) and not _moving_pictures(container)


def blanks(container: InputContainer, name: str, tap: Tap | None = None) -> Iterator[Pending]:
    """Decodes no picture. In its place comes a single pixel for each packet, which keeps the time."""
    stream = container.streams.audio[0] if is_sound_only(container) else video_stream(container, name)
    stream = tap.stream if tap and tap.stream.type == stream.type else stream
    faults, latest, span = set[str](), -1.0, 0.0
    for packet in timed_packets(container, stream, faults, tap):
        unit, stamp = packet.time_base or 0, packet.dts if packet.pts is None else packet.pts
        if (seconds := max(0.0, float((stamp or 0) * unit))) > latest:
            span = float((packet.duration or 0) * unit) or usual_seconds(stream)
            yield Pending(lambda: np.zeros((*BLANK_SIZE, 3), np.uint8), round(latest := seconds, 6), span)
    if latest < 0:
        raise VideoError(f"Cannot read {name}: {'; '.join(sorted(faults)) or 'it holds no sound'}.")
    _warn_of_loss(container, stream, name, faults, latest + span)


def decode(
    container: InputContainer, name: str, is_whole: bool = False, fps: float | None = None, tap: Tap | None = None
) -> Iterator[Pending]:
    """The frames in display order. Warns at the end if some of the video was lost.

    With `fps`, frames that `sample` would not choose at that rate may be left out.
    """
    stream, faults, last = video_stream(container, name), set[str](), None
    packets = timed_packets(container, stream, faults, tap)
    if fps and can_skip(container, stream):
        packets = planned(packets, stream, fps)
    for last in _frames(packets, stream, name, faults):
        yield last

    if last is None:
        raise VideoError(f"Cannot read {name}: {'; '.join(sorted(faults)) or 'it holds no frames'}.")
    if is_whole and container.format.name == "mpegts" and all((container.size or 0) % unit for unit in TS_PACKET_BYTES):
        faults.add("it ends inside a packet")
    _warn_of_loss(container, stream, name, faults, last.end_seconds)


def _warn_of_loss(container: InputContainer, stream: Any, name: str, faults: set[str], end_seconds: float) -> None:
    promised = 0 if may_jump(container) else _promised_seconds(container, stream)
    late = (stream.start_time or 0) * (stream.time_base or 0) - (container.start_time or 0) / av.time_base
    if promised and promised + late > end_seconds + MISSING_TAIL_SECONDS:
        faults.add(f"its header promises {promised:.1f} s")
    if faults:
        message = f"{name} is cut short or damaged: {'; '.join(sorted(faults))}. Read {end_seconds:.1f} s of it."
        warnings.warn(message, DamagedVideoWarning, stacklevel=3)


def decode_near(container: InputContainer, name: str, spans: Sequence[tuple[float, float]]) -> Iterator[Pending]:
    """The frames of the spans of seconds, among others. Without an index, packets are passed over from the start."""
    stream, origin = video_stream(container, name), (container.start_time or 0) / av.time_base
    for run in [[span] for span in spans] if is_indexed(container) else [list(spans)]:
        with suppress(av.FFmpegError):
            if is_indexed(container):
                seconds = origin + run[0][0] - SEEK_LEAD_FRAMES * usual_seconds(stream)
                container.seek(round(seconds / (stream.time_base or 1)), stream=stream)
            for frame in _frames(near(timed_packets(container, stream, set()), run), stream, name, set()):
                if frame.seconds > max(end for _, end in run):
                    break
                yield frame
