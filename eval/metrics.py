"""Metrics for `evaluate`, which need no network. An empty prediction is a wrong one, never a dropped one."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import evaluate
import numpy as np
from datasets import Features, List, Value
from nltk.tokenize import TreebankWordTokenizer
from pycocoevalcap.bleu.bleu_scorer import BleuScorer
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from videoscaffold.processing.replies import contains, normalise, parse_choice

from .intervals import bootstrapped, proportion

Groups = Sequence[Sequence[str]] | None
Verdict = bool | None  # None: the reply holds no answer
Judge = Callable[[str, Sequence[str], str], Verdict]  # of a question, its right answers and a reply

TEXT, TEXTS, TIMES = Value("string"), List(Value("string")), List(Value("float64"))
RANKS = (1, 5)
IOU_LEVELS = (0.3, 0.5, 0.7)  # those that results on Charades-STA are reported at


class _Metric(evaluate.Metric):
    inputs: ClassVar[dict[str, Any]]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"keep_in_memory": "num_process" not in kwargs, **kwargs})

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=Features(self.inputs))


def _accuracy(verdicts: list[Verdict], groups: Groups) -> dict[str, Any]:
    return {**proportion("accuracy", verdicts, groups), "unparsed": verdicts.count(None), "verdicts": verdicts}


class Accuracy(_Metric):
    """Whether a reply names the right option, whose text is the reference. `groups` gives a mean over groups."""

    inputs = {"predictions": TEXT, "references": TEXT, "options": TEXTS}  # noqa: RUF012

    def _compute(self, predictions: Any, references: Any, options: Any, groups: Groups = None) -> dict[str, Any]:
        chosen = map(parse_choice, predictions, options, strict=False)
        rows = zip(chosen, references, options, strict=True)
        return _accuracy([None if index is None else texts[index] == right for index, right, texts in rows], groups)


class ExactMatch(_Metric):
    """Whether a reply, or its first word, equals a reference, apart from case, punctuation, articles and digits."""

    inputs = {"predictions": TEXT, "references": TEXTS}  # noqa: RUF012

    def _compute(
        self, predictions: Any, references: Any, first_word: bool = False, groups: Groups = None
    ) -> dict[str, Any]:
        replies = [normalise(text).partition(" ")[0] if first_word else normalise(text) for text in predictions]
        verdicts = [
            reply in map(normalise, rights) if reply else None
            for reply, rights in zip(replies, references, strict=True)
        ]
        held = [any(contains(text, r) for r in rights) for text, rights in zip(predictions, references, strict=True)]
        return _accuracy(verdicts, groups) | proportion("answer_in_reply", held, groups)


class JudgedAccuracy(_Metric):
    """Whether `judge` finds that a reply agrees with a reference."""

    inputs = {"predictions": TEXT, "references": TEXTS, "questions": TEXT}  # noqa: RUF012

    def _compute(
        self, predictions: Any, references: Any, questions: Any, judge: Judge, groups: Groups = None
    ) -> dict[str, Any]:
        rows = zip(questions, references, predictions, strict=True)
        return _accuracy([judge(*row) if row[2].strip() else None for row in rows], groups)


def _treebank(text: str) -> str:
    """Penn Treebank tokens without punctuation, as COCO's scorer takes them. Its own tokenizer needs Java."""
    tokens = (token.rstrip(".") for token in TreebankWordTokenizer().tokenize(text.lower()))
    return " ".join(token for token in tokens if any(map(str.isalnum, token)))


class Captioning(_Metric):
    """BLEU-4, ROUGE-L and CIDEr by pycocoevalcap. CIDEr weighs words by all references, so give it a whole set."""

    inputs = {"predictions": TEXT, "references": TEXTS}  # noqa: RUF012

    def _compute(self, predictions: Any, references: Any) -> dict[str, Any]:
        said = {index: [_treebank(text)] for index, text in enumerate(predictions)}
        rights = {index: [_treebank(text) for text in texts] for index, texts in enumerate(references)}
        counted = BleuScorer()
        for index in said:
            counted += (said[index][0], rights[index])
        counts = [
            [c["testlen"], min(c["reflen"], key=lambda n, c=c: (abs(n - c["testlen"]), n)), *c["guess"], *c["correct"]]  # type: ignore[misc]
            for c in counted.ctest
        ]

        def bleu(rows: np.ndarray) -> float:
            """BLEU depends on the sums of the counts alone, so a resample need not be counted again."""
            total, scorer = rows.sum(0).tolist(), BleuScorer()
            scorer.ctest = [{"testlen": total[0], "reflen": [total[1]], "guess": total[2:6], "correct": total[6:]}]
            scorer.crefs = [None]
            return scorer.compute_score(option="closest")[0][3]

        return {
            **bootstrapped("bleu_4", counts, bleu),
            **bootstrapped("rouge_l", Rouge().compute_score(rights, said)[1]),
            **bootstrapped("cider", Cider().compute_score(rights, said)[1]),
        }


def iou(a: Sequence[float], b: Sequence[float]) -> float:
    return max(0, min(a[1], b[1]) - max(a[0], b[0])) / (max(a[1], b[1]) - min(a[0], b[0]))


class Grounding(_Metric):
    """R@1, R@5 and mean IoU of ranked (start, end) spans. Any one of an item's reference spans counts."""

    inputs = {"predictions": List(TIMES), "references": List(TIMES)}  # noqa: RUF012

    def _compute(self, predictions: Any, references: Any) -> dict[str, Any]:
        overlaps = [
            [max(iou(span, right) for right in rights) for span in spans] or [0.0]
            for spans, rights in zip(predictions, references, strict=True)
        ]
        result = bootstrapped("mean_iou", [ranked[0] for ranked in overlaps])
        for rank in RANKS:
            for level in IOU_LEVELS:
                hits = [round(max(ranked[:rank]), 9) >= level for ranked in overlaps]
                result |= proportion(f"r{rank}_iou_{level}", hits)
        return result


def _count_matched(found: Sequence[float], true: Sequence[float], tolerance: float) -> int:
    """The most pairs within `tolerance` of each other, each time used once."""
    left, matched = sorted(found, reverse=True), 0
    for time in sorted(true):
        while left and left[-1] < time - tolerance:
            left.pop()
        if left and left[-1] <= time + tolerance:
            matched, _ = matched + 1, left.pop()
    return matched


class BoundaryF1(_Metric):
    """F1 of each video's boundary times, pooled over the videos."""

    inputs = {"predictions": TIMES, "references": TIMES}  # noqa: RUF012

    def _compute(self, predictions: Any, references: Any, tolerance_seconds: float = 1.0) -> dict[str, Any]:
        counts = [
            (2 * _count_matched(found, true, tolerance_seconds), len(found) + len(true))
            for found, true in zip(predictions, references, strict=True)
        ]
        return bootstrapped(
            "boundary_f1", counts, lambda rows: rows[:, 0].sum() / total if (total := rows[:, 1].sum()) else 1
        )
