"""Spares the decoder the frames that are not wanted, and that no wanted frame depends on."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import av
from av.container import InputContainer

from .sampling import TICK_TOLERANCE

RELIABLE_FORMATS = {"mp4", "matroska"}  # their packets carry the times at which frames are shown
MAX_GROUP_BYTES = 32e6  # groups are held in memory, and keyframes may be far apart
MAX_GROUP_PACKETS = 1000  # likewise, where packets are tiny
# For each codec: the byte of its header that gives the size of a unit's length, and whether a unit is an IDR picture
CODECS: dict[str, tuple[int, Callable[[int], bool]]] = {
    "h264": (4, lambda header: header & 31 == 5),
    "hevc": (21, lambda header: header >> 1 & 63 in (19, 20)),
}

Group = list[av.Packet]


def is_indexed(container: InputContainer) -> bool:
    return bool(RELIABLE_FORMATS & set(container.format.name.split(",")))


def can_skip(container: InputContainer, stream: av.VideoStream) -> bool:
    codec, header = CODECS.get(stream.codec_context.name), stream.codec_context.extradata or b""
    return is_indexed(container) and codec is not None and len(header) > codec[0] and header[0] == 1


def _starts_afresh(group: Group, stream: av.VideoStream) -> bool:
    """Whether nothing in the group refers to an earlier one. A keyframe alone does not promise that."""
    (place, is_idr), data, offset = CODECS[stream.codec_context.name], memoryview(group[0]), 0
    size = (stream.codec_context.extradata[place] & 3) + 1  # type: ignore[index]
    while offset + size < len(data) and not is_idr(data[offset + size]):
        offset += size + int.from_bytes(data[offset : offset + size])
    return offset + size < len(data)


def _groups(packets: Iterable[av.Packet]) -> Iterator[Group]:
    """Packets from one keyframe to the next, or fewer."""
    group, size_bytes = Group(), 0
    for packet in packets:
        if group and (packet.is_keyframe or size_bytes > MAX_GROUP_BYTES or len(group) == MAX_GROUP_PACKETS):
            yield group
            group, size_bytes = [], 0
        group.append(packet)
        size_bytes += packet.size
    yield group


def _stamps(group: Group) -> list[Any]:
    return [packet.pts for packet in group if not packet.is_discard]


def _choosable(stamps: list[int], ticks_per_stamp: float) -> set[int]:
    """The time stamps that `sample` might choose, and the outermost two."""
    wanted = {stamps[0], stamps[-1]}
    for before, stamp in pairwise(stamps):
        # A frame within rounding of a tick counts on both sides of it.
        start, end = (time * ticks_per_stamp + TICK_TOLERANCE for time in (before, stamp))
        if (tick := math.floor(start - 1e-4) + 1) <= end + 1e-4:
            wanted |= {stamp, before} if end > tick + 0.49 else {stamp}
    return wanted


def planned(packets: Iterable[av.Packet], stream: av.VideoStream, fps: float) -> Iterator[av.Packet]:
    """The packets to decode, with the decoder set to skip each whose frame is neither wanted nor referred to."""
    context, ticks_per_stamp, earlier = stream.codec_context, float(stream.time_base or 0) * fps, list[int]()
    for group, following in pairwise(chain(_groups(packets), [Group()])):
        own, later = _stamps(group), _stamps(following)
        wanted, end, stamps = None, len(group), {*earlier, *own, *later}
        hides_order = context.has_b_frames and all(packet.pts == packet.dts for packet in group)
        if own and not hides_order and None not in stamps and len(stamps) == len(earlier + own + later):
            wanted = _choosable(sorted(stamps), ticks_per_stamp)
            if later and _starts_afresh(following, stream):
                end = max((i + 1 for i, packet in enumerate(group) if packet.pts in wanted), default=0)
        for packet in group[:end]:
            context.skip_frame = "DEFAULT" if wanted is None or packet.pts in wanted else "NONREF"
            yield packet
        earlier = own if None not in own else []


def near(packets: Iterable[av.Packet], spans: Sequence[tuple[float, float]]) -> Iterator[av.Packet | None]:
    """The packets of the spans of seconds, each span's from two keyframes before it. None marks a gap."""
    held, newest_keyframe, is_gap = Group(), 0, False
    for packet in packets:
        if packet.is_keyframe:
            is_gap |= newest_keyframe > 0
            held = held[newest_keyframe:]
            newest_keyframe = len(held)
        held.append(packet)
        times = [round(float(stamp * packet.time_base), 6) for stamp in (packet.pts, packet.dts) if stamp is not None]
        is_past = min(times, default=0) > max(end for _, end in spans)
        if not times or is_past or any(start <= time <= end for start, end in spans for time in times):
            yield from [None] * is_gap + held
            held, newest_keyframe, is_gap = [], 0, False
