"""Follows the regions that depart from the background, from frame to frame."""

import io
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from PIL import Image

from ..media.sampling import Pending, Pixels
from .background import Array, Background, Box, Region, small
from .passages import Passage, Step, bulk, travel

LOST_SECONDS = 0.7  # a thing may be hidden for this long
LONGEST_SECONDS = 120.0  # a passage ends after this, so that no path grows without end
MIN_SIGHTINGS = 3
MIN_TRAVEL, LARGE_AREA = 0.05, 0.03  # of the picture; what neither goes this far nor is this large is a flicker
BRIEF_SECONDS, FAR = 2.0, 0.25  # and so is what neither stays this long nor goes this far
STEADY_SECONDS = 3.0  # a camera that moves on sooner was only held still for a moment
SLIGHT, RECENT = 0.03, 8  # nobody asks about what has less than this share of the bulk of one of these last things
MAX_REGIONS = 16  # the largest are followed
MAX_COST = 1.6  # of a step, in the thing's own sizes
SLOW = 0.5  # sizes a second; a thing that is slower needs no frames between the sampled ones
CROP_MARGIN, MIN_CROP, CROP_SIDE = 0.15, 0.12, 384  # of the thing's size on each side, of the picture's, and pixels


def _cut_out(pixels: Pixels, box: Box) -> Pixels:
    """A square around the box, as far as the picture allows."""
    height, width = pixels.shape[:2]
    side = max((box[2] - box[0]) * width, (box[3] - box[1]) * height) * (1 + 2 * CROP_MARGIN)
    side = max(side, MIN_CROP * math.sqrt(height * width), 1)
    left, top = (
        int(max(0, min(((box[i] + box[i + 2]) * n - side) / 2, n - side))) for i, n in enumerate((width, height))
    )
    return pixels[top : top + math.ceil(side), left : left + math.ceil(side)].copy()


def _shared(a: Box, b: Box) -> float:
    """The share of the first box that lies in the second."""
    width, height = (max(0.0, min(a[i + 2], b[i + 2]) - max(a[i], b[i])) for i in (0, 1))
    return width * height / ((a[2] - a[0]) * (a[3] - a[1]))


def _wholes(regions: Sequence[Region]) -> list[Region]:
    """A region that lies mostly in a much larger one's box is a part of it, such as a leg."""
    wholes: list[Region] = []
    for part in sorted(regions, key=lambda region: -region.area)[:MAX_REGIONS]:
        if not any(part.area < whole.area / 3 and _shared(part.box, whole.box) > 1 / 2 for whole in wholes):
            wholes.append(part)
    return wholes


@dataclass(eq=False)
class _Thing:
    colour: Sequence[float]
    start_seconds: float
    end_seconds: float = 0.0
    path: list[Step] = field(default_factory=list)
    best: tuple[Step, Pixels] | None = None

    @property
    def speed(self) -> list[float]:
        last, earlier = self.path[-1], self.path[max(0, len(self.path) - 3)]
        return [
            (a - b) / (last.seconds - earlier.seconds or 1) for a, b in zip(last.centre, earlier.centre, strict=True)
        ]

    @property
    def is_slow(self) -> bool:
        box = self.path[-1].box
        return len(self.path) > MIN_SIGHTINGS and all(abs(self.speed[i]) < SLOW * (box[i + 2] - box[i]) for i in (0, 1))

    def cost(self, region: Region, seconds: float) -> float:
        """How far the region is from where and what the thing should be by now."""
        (then, box, area), new, misses = self.path[-1], region.box, []
        for i, speed in enumerate(self.speed):
            size = max(box[i + 2] - box[i], new[i + 2] - new[i]) + 0.03
            misses.append(((new[i] + new[i + 2] - box[i] - box[i + 2]) / 2 - speed * (seconds - then)) / size)
        return math.hypot(*misses) + abs(math.log(region.area / area)) / 4 + math.dist(region.colour, self.colour) / 170

    def move(self, region: Region, pixels: Pixels, seconds: float, step_seconds: float) -> None:
        self.end_seconds = seconds + min(1, step_seconds) / 2
        self.path.append(step := Step(seconds, region.box, region.area))
        self.colour = [(a + b) / 2 for a, b in zip(self.colour, region.colour, strict=True)]
        if not self.best or step.worth > self.best[0].worth:
            self.best = step, _cut_out(pixels, region.box)

    @property
    def counts(self) -> bool:
        reach, is_large = travel(self.path), max(step.area for step in self.path) > LARGE_AREA
        stays = self.path[-1].seconds - self.start_seconds >= BRIEF_SECONDS and (is_large or reach > MIN_TRAVEL)
        return len(self.path) >= MIN_SIGHTINGS and (stays or reach > FAR)

    def passage(self) -> Passage:
        assert self.best is not None
        (image := Image.fromarray(self.best[1])).thumbnail((CROP_SIDE, CROP_SIDE))
        image.save(buffer := io.BytesIO(), "JPEG", quality=90)
        return Passage(self.start_seconds, self.end_seconds, self.best[0].seconds, self.path, buffer.getvalue())


class MotionFollower:
    """Follows one video's frames."""

    def __init__(self) -> None:
        self._background: Background | None = None
        self._things: list[_Thing] = []
        self._bulks: deque[float] = deque(maxlen=RECENT)
        self._steady_since = 0.0

    @property
    def is_busy(self) -> bool:
        return any(thing.counts for thing in self._things)

    def see(self, pixels: Pixels, seconds: float, before: Sequence[Pending] = ()) -> list[Passage]:
        """The passages that are over by now. The frames `before` are looked at only if something moves fast."""
        picture, background = small(pixels), self._background
        if not (background.seconds if background else -1) < seconds < math.inf:
            return []
        if not self._things:
            before = before if background and background.is_stirred_by(picture) else ()
        elif all(thing.is_slow for thing in self._things):
            before = ()
        loaded = ((frame.load(), frame.seconds) for frame in before)
        passages = [passage for own, time in loaded for passage in self._step(own, small(own), time)]
        return [*passages, *self._step(pixels, picture, seconds)]

    def finish(self) -> list[Passage]:
        return self._end(self._things)

    def _end(self, things: Sequence[_Thing]) -> list[Passage]:
        self._things = [thing for thing in self._things if thing not in things]
        ended = [thing for thing in things if thing.counts]
        self._bulks.extend(bulk(thing.path) for thing in ended)
        least = SLIGHT * max([*self._bulks, *(bulk(thing.path) for thing in self._things)], default=0) if ended else 0
        return [thing.passage() for thing in ended if bulk(thing.path) >= least]

    def _step(self, pixels: Pixels, picture: Array, seconds: float) -> list[Passage]:
        earlier = self._background.seconds if self._background else seconds
        if (found := self._background.regions(picture, seconds) if self._background else None) is None:
            passages, was_steady = self.finish(), seconds - self._steady_since >= STEADY_SECONDS
            self._background, self._steady_since = Background(picture, seconds), seconds
            return passages if was_steady else []
        regions, owners = _wholes(found), dict[int, _Thing]()
        costs = [(thing.cost(r, seconds), i, j) for i, thing in enumerate(self._things) for j, r in enumerate(regions)]
        for cost, i, j in sorted(costs):
            if cost < MAX_COST and j not in owners and self._things[i] not in owners.values():
                owners[j] = self._things[i]
        for j, region in enumerate(regions):
            if j not in owners and region.moves:
                self._things.append(
                    owners.setdefault(j, _Thing(region.colour, max(seconds - 1, (earlier + seconds) / 2)))
                )
            if j in owners:
                owners[j].move(region, pixels, seconds, seconds - earlier)
        over = (
            t
            for t in self._things
            if seconds - t.path[-1].seconds > LOST_SECONDS or seconds - t.start_seconds > LONGEST_SECONDS
        )
        return self._end(list(over))
