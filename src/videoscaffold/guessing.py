"""Lets the language model say which way in time a question looks, where the rules for its wording do not."""

from typing import Any

from videoscaffold.processing import VideoScaffoldProcessor

from .answering import next_logits

DIRECTIONS = {"earlier": -1, "neither": 0, "later": 1}
EXAMPLES = (
    ("What happens after the door opens?", "later"),
    ("What did she do before the rain?", "earlier"),
    ("Which of these is an animal?", "neither"),
    ("How does the film begin?", "earlier"),
    ("What brings the show to an end?", "later"),
    ("What colour is the bus?", "neither"),
    ("Who is the first to arrive?", "earlier"),
    ("A horse runs off. And then?", "later"),
    ("Which of these is in the film?", "neither"),
    ("What is the final scene?", "later"),
    ("What led up to the crash?", "earlier"),
    ("Why is the girl laughing?", "neither"),
)
HEADING = "Does each question look earlier in the video, later in the video, or neither?\n\n"
MIN_LEAD = 0.15  # in probability; the model splits evenly on questions that are not about order
MAX_CHARACTERS = 300


def guess_direction(model: Any, processor: VideoScaffoldProcessor, question: str) -> int:
    """-1 for before or first, 1 for after or last, or 0."""
    asked = " ".join(question.split())[-MAX_CHARACTERS:]
    text = HEADING + "\n\n".join(f"Question: {q}\nLooks: {word}" for q, word in (*EXAMPLES, (asked, "")))
    logits = next_logits(model, processor, processor.encode_text(text.rstrip()).to(model.device), list(DIRECTIONS))
    earlier, neither, later = logits.softmax(-1).tolist()
    return 0 if neither > earlier + later or abs(later - earlier) < MIN_LEAD else 1 if later > earlier else -1
