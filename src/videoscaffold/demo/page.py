"""The timeline and the evidence, as buttons that move the player. They hold times only, and no one's text."""

from collections.abc import Sequence

from videoscaffold.processing.times import clock

from ..answer import Span

PLAYER_ID = "player"
MAX_BUTTONS = 300  # of a level; more would be too thin to click
JUMP = f"""
element.addEventListener("click", (event) => {{
    const button = event.target.closest("[data-seconds]");
    const player = document.querySelector("#{PLAYER_ID} video[src]");
    if (button && player) player.currentTime = Number(button.dataset.seconds);
}});
"""
CSS = """
.level { display: flex; align-items: center; gap: 8px; margin: 4px 0; white-space: nowrap; }
.level .band { display: flex; flex: 1; min-width: 0; }
.level button { flex-basis: 0; min-width: 0; height: 28px; overflow: hidden; font-size: 12px; }
.level button { background: #9ecae9; color: #111; }
.level button:nth-child(odd) { background: #4c78a8; color: #fff; }
.level button:hover, .evidence button:hover { outline: 2px solid #d62728; outline-offset: -2px; }
.evidence button { margin: 2px; padding: 2px 8px; border-radius: 6px; background: #9ecae9; color: #111; }
"""


def _button(span: Span, is_stretched: bool) -> str:
    start, end = clock(int(span["start"])), clock(round(span["end"]))
    style = f' style="flex-grow: {span["end"] - span["start"]:.3f}"' if is_stretched else ""
    label = start if is_stretched else f"{start}-{end}"
    return f'<button data-seconds="{span["start"]:.3f}" title="{start}-{end}"{style}>{label}</button>'


def timeline(levels: Sequence[Sequence[Span]]) -> str:
    bands = (
        "".join(_button(event, True) for event in events) if len(events) <= MAX_BUTTONS else f"{len(events)} events"
        for events in levels
    )
    return "".join(
        f'<div class="level">Level {n}<div class="band">{band}</div></div>' for n, band in enumerate(bands, 1)
    )


def evidence(spans: Sequence[Span]) -> str:
    return f'<div class="evidence">Evidence: {"".join(_button(span, False) for span in spans) or "none"}</div>'
