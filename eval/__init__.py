"""Evaluation on public benchmarks and on your own data. Needs the `eval` extra."""

from videoscaffold.processing.extras import require

require("eval", "datasets", "evaluate", "nltk", "pycocoevalcap", "scipy")

from . import report
from .baselines import Baseline
from .benchmarks import load_benchmark
from .data import load_data
from .metrics import Accuracy, BoundaryF1, Captioning, ExactMatch, Grounding, JudgedAccuracy
from .runner import run
from .scoring import score
from .systems import Scaffold

__all__ = [
    "Accuracy",
    "Baseline",
    "BoundaryF1",
    "Captioning",
    "ExactMatch",
    "Grounding",
    "JudgedAccuracy",
    "Scaffold",
    "load_benchmark",
    "load_data",
    "report",
    "run",
    "score",
]
