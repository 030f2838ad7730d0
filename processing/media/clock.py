"""The clock that a player shows. It starts with the first of picture and sound, and runs on where recordings join."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from .sampling import Pending

MAX_GAP_SECONDS, MAX_STEP_BACK_SECONDS = 10.0, 0.1  # beyond these, the ffmpeg program takes the clock to have jumped
MIN_STEP_SECONDS = 1e-4  # keeps times rising where a stamp repeats, and survives rounding to microseconds
FALLBACK_RATE = 25  # FFmpeg's own for a stream that states none


def may_jump(container: InputContainer) -> bool:
    """Whether time stamps are a broadcaster's clock, as in MPEG-TS, and not places in the file, as in MP4."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def usual_seconds(stream: av.VideoStream | av.AudioStream) -> float:
    return float(1 / (getattr(stream, "guessed_rate", None) or FALLBACK_RATE))


class Tap(NamedTuple):
    """A second stream, and what takes each of its packets with that packet's time on the clock."""

    stream: Any
    take: Callable[[av.Packet, float], None]


def timed_packets(
    container: InputContainer, stream: Any, faults: set[str], tap: Tap | None = None
) -> Iterator[av.Packet]:
    """The stream's packets, with their time stamps moved onto the clock."""
    streams: list[Any] = [stream]
    starts = [] if container.start_time is None else [container.start_time / av.time_base]
    if is_broadcast := may_jump(container):  # its other programmes have clocks of their own
        streams += sorted(container.streams.audio, key=lambda sound: sound.index < stream.index)[:1]
        starts = [float(s.start_time * s.time_base) for s in streams if s.start_time is not None]
    leading, streams = {s.index for s in streams}, [*streams, *([tap.stream] if tap else [])]
    streams, tapped_seconds = list({s.index: s for s in streams}.values()), 0.0
    for other in container.streams:
        if other not in streams and hasattr(other, "discard"):  # so that HLS fetches no other variant; not in PyAV 15
            other.discard = type(other.discard).all
    origin, usual, incomplete = min(starts, default=None), usual_seconds(stream), list[float]()
    latest: dict[int, tuple[float, float]] = {}  # for each stream, when its latest packet starts and ends
    try:
        for packet in container.demux(streams):
            unit, index = float(packet.time_base or 0), packet.stream_index
            stamp = packet.dts if is_broadcast or packet.pts is None else packet.pts
            if stamp is not None and not packet.is_discard and index in leading:
                origin = stamp * unit if origin is None else origin
                seconds = stamp * unit - origin
                furthest = max((end for _, end in latest.values()), default=seconds)
                start, end = latest.get(index, (furthest - MAX_GAP_SECONDS, furthest))
                is_back = seconds < start - MAX_STEP_BACK_SECONDS and (is_broadcast or packet.is_keyframe)
                if is_back or (is_broadcast and seconds > furthest + MAX_GAP_SECONDS):
                    origin, seconds = origin + seconds - end, end
                    incomplete = [time for time in incomplete if time < end - 4 * usual]  # a join only looks like loss
                if seconds >= start:
                    latest[index] = seconds, seconds + ((packet.duration or 0) * unit or usual)
            if tap and index == tap.stream.index and packet.size:
                seconds = tapped_seconds if packet.pts is None else packet.pts * unit - (origin or 0)
                tap.take(packet, seconds)
                tapped_seconds = seconds + (packet.duration or 0) * unit
            if index == stream.index and packet.size:
                shift = round((origin or 0) / unit)
                packet.pts, packet.dts = (None if time is None else time - shift for time in (packet.pts, packet.dts))
                if packet.is_corrupt:
                    incomplete.append((packet.dts or 0) * unit)
                yield packet
    except av.FFmpegError as error:
        faults.add(f"the data breaks off ({error.strerror})")
    if incomplete:
        faults.add("a frame's data is incomplete")


def timed_frames(frames: Iterable[tuple[av.VideoFrame, Any]], stream: av.VideoStream) -> Iterator[Pending]:
    """Times each frame and its loader by whichever of its two stamps has gone backwards less, as FFmpeg does."""
    unit, usual, last = stream.time_base or 0, usual_seconds(stream), None
    previous: list[int | None] = [None, None]
    slips = [0, 0]
    for frame, load in frames:
        pts, dts = stamps = frame.pts, frame.dts
        for kind, (stamp, before) in enumerate(zip(stamps, previous, strict=True)):
            slips[kind] += stamp is not None and before is not None and stamp <= before
            previous[kind] = before if stamp is None else stamp
        stamp = pts if pts is not None and slips[0] <= slips[1] else dts
        if stamp is None:
            seconds = last.seconds + last.span if last else 0.0
        else:
            seconds = max(float(stamp * unit), last.seconds + MIN_STEP_SECONDS if last else 0.0)
        last = Pending(load, seconds, float((frame.duration or 0) * unit) or usual)
        yield last._replace(seconds=round(seconds, 6))
