"""Estimates with 95% confidence intervals. Both kinds take the items to be independent."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import norm

RESAMPLES = 1000  # leaves 25 draws beyond each end of the interval
Z = float(norm.ppf(0.975))


def weights_of(groups: Sequence[Sequence[str]]) -> np.ndarray:
    """Each item's share in a mean over groups, of means over their subgroups, and so on down to the items."""
    children: dict[tuple[Any, ...], set[Any]] = defaultdict(set)
    paths = [(*group, index) for index, group in enumerate(groups)]
    for path in paths:
        for depth, step in enumerate(path):
            children[path[:depth]].add(step)
    return np.array([1 / np.prod([len(children[path[:depth]]) for depth in range(len(path))]) for path in paths])


def proportion(name: str, verdicts: Sequence[Any], groups: Sequence[Sequence[str]] | None = None) -> dict[str, Any]:
    """The share of true verdicts, with Wilson's interval for the sample size that the weights amount to."""
    weights = weights_of(groups or [()] * len(verdicts))
    share = float(np.average([bool(verdict) for verdict in verdicts], weights=weights))
    spread = Z**2 * float(weights @ weights)
    centre, half = share + spread / 2, (spread * share * (1 - share) + spread**2 / 4) ** 0.5
    interval = [max(0.0, (centre - half) / (1 + spread)), min(1.0, (centre + half) / (1 + spread))]
    return {name: round(share, 12), f"{name}_interval": interval}


def bootstrapped(name: str, rows: Any, statistic: Callable[[np.ndarray], Any] = np.mean) -> dict[str, Any]:
    """A statistic of the rows, with the percentile interval of a seeded bootstrap."""
    rows, rng = np.asarray(rows, dtype=float), np.random.default_rng(0)
    draws = [statistic(rows[rng.integers(len(rows), size=len(rows))]) for _ in range(RESAMPLES)]
    return {name: float(statistic(rows)), f"{name}_interval": np.percentile(draws, [2.5, 97.5]).tolist()}
