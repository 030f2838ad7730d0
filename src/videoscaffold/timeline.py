"""Draws the event tree: essential frames, a band for each level, and the level-1 error, on one time axis."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch

from videoscaffold.modeling_videoscaffold.batching import evenly
from videoscaffold.modeling_videoscaffold.events.pixels import open_jpeg
from videoscaffold.modeling_videoscaffold.events.timed import Moment, index_at
from videoscaffold.processing.times import clock

from .events import EventInfo

MAX_THUMBNAILS = 10
BAND_COLOURS = ("#4c78a8", "#9ecae9")
MARK_COLOUR = "#d62728"


def draw_timeline(moments: Sequence[Moment], levels: Sequence[Sequence[EventInfo]], threshold: float) -> Figure:
    if not moments:
        raise ValueError("The stream has no frames yet.")
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    strip, bands, curve = figure.subplots(3, height_ratios=[1, 0.38 * len(levels), 1.1])
    for row, events in enumerate(levels):
        bands.broken_barh([(e["start"], e["end"] - e["start"]) for e in events], (row - 0.36, 0.72), color=BAND_COLOURS)
        bands.plot([e["essential"] for e in events], [row] * len(events), "o", color=MARK_COLOUR, ms=4, clip_on=False)
    bands.set_yticks(range(len(levels)), [f"Level {row + 1} ({len(events)})" for row, events in enumerate(levels)])
    bands.set_ylim(len(levels) - 0.5, -0.5)
    bands.tick_params(bottom=False, labelbottom=False, left=False)
    bands.set_frame_on(False)

    curve.plot([m.start_seconds for m in moments[1:]], [m.errors[0] for m in moments[1:]], color="#333333", lw=1)
    curve.axhline(threshold, color=MARK_COLOUR, ls="--", lw=1)
    curve.text(1, threshold, " ε", color=MARK_COLOUR, va="center", transform=curve.get_yaxis_transform())
    curve.set(ylabel="Prediction error", xlabel="Time", ylim=(0, None))
    curve.xaxis.set_major_formatter(lambda seconds, _: clock(seconds))
    curve.spines[["top", "right"]].set_visible(False)
    for axes in (bands, curve):
        axes.set_xlim(levels[0][0]["start"], levels[0][-1]["end"])
    _draw_thumbnails(strip, bands, moments, levels[0])
    return figure


def _draw_thumbnails(strip: Axes, bands: Axes, moments: Sequence[Moment], events: Sequence[EventInfo]) -> None:
    essential = ((moments[index_at(moments, event["essential"] + 1e-3)], event["essential"]) for event in events)
    shown = evenly(
        [moment for moment, seconds in essential if abs(moment.start_seconds - seconds) < 1e-3], MAX_THUMBNAILS
    )
    strip.set_axis_off()
    for slot, moment in enumerate(shown):
        centre, width = (slot + 0.5) / len(shown), 0.96 / max(len(shown), 6)
        inset = strip.inset_axes((centre - width / 2, 0.2, width, 0.8))
        picture = open_jpeg(moment.picture)
        picture.thumbnail((192, 192))
        inset.imshow(picture)
        inset.set_axis_off()
        link = ConnectionPatch(
            (0.5, 0), (moment.start_seconds, 0), inset.transAxes, bands.transData, color=MARK_COLOUR, lw=0.6
        )
        link.set_in_layout(False)
        bands.figure.add_artist(link)
