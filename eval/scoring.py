"""Turns a run's records into its result."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from videoscaffold.processing.replies import parse_choice, parse_count, parse_spans

from . import footage
from .intervals import proportion
from .items import Item, Suite
from .metrics import BoundaryF1, Captioning, ExactMatch, Grounding, Judge, JudgedAccuracy, Verdict
from .records import Record

SHOWN_ERRORS = 5  # the predictions have them all


class Marked(NamedTuple):
    item: Item
    verdict: Verdict
    confidence: float | None = None


def _mark(kind: str, items: Sequence[Item], replies: Sequence[Any], judge: Judge | None) -> dict[str, Any]:
    """The result of the metric that this kind of item has."""
    if (result := footage.mark(kind, items, replies, judge)) is not None:
        return result
    answers = [item.answers for item in items]
    if kind == "choice":
        chosen = ((item, parse_choice(reply, item.options)) for item, reply in zip(items, replies, strict=True))
        verdicts = [None if index is None else item.options[index] in item.answers for item, index in chosen]
        return {"verdicts": verdicts, "unparsed": verdicts.count(None)}
    if kind == "caption":
        return Captioning().compute(predictions=replies, references=answers)
    if kind == "cuts":
        return BoundaryF1().compute(predictions=[reply or [] for reply in replies], references=answers)
    if kind == "grounding":
        spans = [parse_spans(reply) if isinstance(reply, str) else reply for reply in replies]
        return {**Grounding().compute(predictions=spans, references=answers), "unparsed": spans.count([])}
    if kind == "count":
        counts = [parse_count(reply) or "" for reply in replies]
        result = ExactMatch().compute(predictions=counts, references=answers)
        return {name: result[name] for name in ("verdicts", "unparsed")}
    if judge:
        questions = [item.question for item in items]
        return JudgedAccuracy().compute(predictions=replies, references=answers, questions=questions, judge=judge)
    return ExactMatch().compute(predictions=replies, references=answers, first_word=kind == "word")


def _with_alerts_joined(marked: Sequence[Marked]) -> Iterator[Marked]:
    alerts: dict[str, list[Marked]] = defaultdict(list)
    for entry in marked:
        if entry.item.alert is None:
            yield entry
        else:
            alerts[entry.item.alert].append(entry)
    for polls in alerts.values():
        early, due = ([verdict for item, verdict, _ in polls if item.answers == (word,)] for word in ("no", "yes"))
        yield Marked(polls[0].item, False not in early and any(due))


def _accuracies(marked: Sequence[Marked]) -> Record:
    parts: dict[str, list[Marked]] = defaultdict(list)
    for entry in marked:
        for name in dict.fromkeys((*entry.item.groups, *entry.item.tags)):
            parts[name].append(entry)

    def accuracy(entries: Sequence[Marked]) -> Record:
        verdicts = [entry.verdict for entry in entries]
        counts = {"right": verdicts.count(True), "count": len(verdicts)}
        return {**proportion("accuracy", verdicts, [entry.item.groups for entry in entries]), **counts}

    weighed = sorted((entry for entry in marked if entry.confidence is not None), key=lambda e: -(e.confidence or 0))
    surest = proportion("surest_third", [e.verdict for e in weighed[: len(weighed) // 3]]) if len(weighed) > 2 else {}
    return {**accuracy(marked), **surest, "by_group": {name: accuracy(parts[name]) for name in sorted(parts)}}


def _caveats(suite: Suite, records: Sequence[Record]) -> Iterator[str]:
    """Why the scores are not those of the whole suite."""
    if missing := [item for item, record in zip(suite.items, records, strict=True) if record.get("is_missing")]:
        tasks = ", ".join(sorted({group for item in missing for group in item.groups[-1:]}))
        where = f" (in {tasks})" if tasks else ""
        yield f"{len(missing)} of {len(records)} items{where} lack their video and count as wrong."
    if suite.bad_rows:
        yield f"Bad rows of the annotations are left out: {len(suite.bad_rows)}."
    size = len({item.alert or index for index, item in enumerate(suite.items)})
    if suite.published_size not in (None, size):
        yield f"The scores are over {size} questions, and the published benchmark has {suite.published_size}."


def score(suite: Suite, records: Sequence[Record], judge: Judge | None = None) -> Record:
    """The metrics of each kind of item in the suite. An item that failed or has no answer counts as wrong."""
    kinds: dict[str, list[tuple[Item, Any, float | None]]] = defaultdict(list)
    for item, record in zip(suite.items, records, strict=True):
        kinds[item.kind].append((item, record.get("reply"), record.get("confidence")))
    if "judged" in kinds and not judge:
        raise ValueError(f"{suite.name} has answers that only a judge can score. Name one with --judge.")

    metrics, marked, unparsed = Record(), list[Marked](), 0
    for kind, pairs in kinds.items():
        items, replies, confidences = zip(*pairs, strict=True)
        result = _mark(kind, items, ["" if reply is None else reply for reply in replies], judge)
        unparsed += result.pop("unparsed") - replies.count(None) if "unparsed" in result else 0
        marked += map(Marked, items, result.pop("verdicts", ()), confidences, strict=False)
        metrics |= result
    if marked:
        metrics |= _accuracies(list(_with_alerts_joined(marked)))
    failed = [record for record in records if "error" in record]
    missing = [record for record in failed if record["is_missing"]]
    return {
        **metrics,
        "items": len(records),
        "unparsed": unparsed,
        "missing": len(missing),
        "missing_videos": sorted({record["video"] for record in missing}),
        "failed": len(failed) - len(missing),
        "errors": list(dict.fromkeys(r["error"] for r in failed if not r["is_missing"]))[:SHOWN_ERRORS],
        "bad_rows": list(suite.bad_rows),
        "caveats": list(_caveats(suite, records)),
    }
