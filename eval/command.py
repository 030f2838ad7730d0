"""`videoscaffold eval`. Whatever can be checked is checked before a model is loaded."""

import json
import re
import sys
import tempfile
from argparse import Namespace
from datetime import timedelta
from pathlib import Path

import torch
import yaml
from accelerate import PartialState
from accelerate.utils import broadcast_object_list
from huggingface_hub import cached_assets_path

from videoscaffold.identity import digest, model_settings
from videoscaffold.modeling_videoscaffold import VideoScaffoldConfig
from videoscaffold.pipeline import VideoQAPipeline, pipeline_of

from . import report
from .baselines import Baseline
from .benchmarks import load_benchmark
from .data import load_data
from .items import BOUNDARIES, Suite
from .judges import LanguageModelJudge
from .metrics import Judge
from .records import Record, write_json
from .runner import run
from .scoring import score
from .segmentation import study
from .systems import Scaffold

DEFAULT = "default"
LONGEST_WAIT = timedelta(days=7)  # of one process for another's download or videos


def _suite(args: Namespace) -> Suite:
    options = {"split": args.split, "video_folder": args.video_folder}
    if not (args.benchmark or args.data):
        raise ValueError("Name what to evaluate on, with --benchmark or --data.")
    if args.limit is not None and args.limit < 1:
        raise ValueError(f"--limit must be at least 1, got {args.limit}.")
    suite = load_benchmark(args.benchmark, args.data, **options) if args.benchmark else load_data(args.data, **options)
    items = [item for item in suite.items if not (args.baseline and item.kind in BOUNDARIES)]
    if args.limit and args.limit < len(items):
        suite = suite._replace(protocol=f"{suite.protocol} Only the first {args.limit} items were run.")
    return suite._replace(items=items[: args.limit])


def _variants(args: Namespace) -> dict[str, Record]:
    """The settings of each run: those given, and then each swept value on its own."""
    try:
        given = dict(yaml.safe_load(args.settings))
        variants = {DEFAULT: given}
        for sweep in args.sweep:
            field, values = sweep.split("=", 1)
            variants |= {f"{field}={value}": {**given, field: value} for value in yaml.safe_load(f"[{values}]")}
    except TypeError, ValueError, yaml.YAMLError:
        raise ValueError('Write --settings as {"field": value}, and --sweep as field=value,value.') from None
    known = VideoScaffoldConfig().settings
    for settings in variants.values():
        if unknown := sorted(settings.keys() - known.keys() - {"preset"}):
            raise ValueError(f"The config has no setting {unknown[0]!r}. It has: {', '.join(known)}.")
        try:
            VideoScaffoldConfig(**settings)
        except Exception as error:
            raise ValueError(str(error)) from error
    return variants


def _load(args: Namespace, settings: Record) -> VideoQAPipeline:
    state = PartialState()
    device = args.device or (state.device if state.num_processes > 1 else None)
    return pipeline_of(args, device=device, spares_memory=False, **settings)  # baselines run on torch


def _protocol(args: Namespace, suite: Suite) -> str:
    kinds = {item.kind for item in suite.items}
    said = {
        "choice": "Replies are written and parsed." if args.generate else "Lettered options: the likeliest letter.",
        "grounding": "Spans are written." if args.generate or args.baseline else "Spans come from locate.",
        "summary": "A key fact counts if the summary holds half of its words.",
        "word": "Open answers: exact match of the first word.",
        "open": "Open answers: exact match.",
    }
    if args.judge:
        said |= dict.fromkeys(("word", "open", "judged"), f"Open answers: judged right or wrong by {args.judge}.")
        said["summary"] = f"Key facts: judged by {args.judge}."
    return " ".join([suite.protocol, *dict.fromkeys(text for kind, text in said.items() if kind in kinds)])


def _evaluate(args: Namespace, suite: Suite, settings: Record, folder: Path, judge: Judge | None) -> Record:
    qa = _load(args, settings)
    system = Baseline(qa, args.baseline, args.frames, args.generate) if args.baseline else Scaffold(qa, args.generate)
    records = run(system, suite.items, folder)
    if not PartialState().is_main_process:
        return {}
    if all("error" in record for record in records):
        raise ValueError(f"No question could be answered; is --video_folder right? The first: {records[0]['error']}")
    about = {"name": suite.name, "protocol": _protocol(args, suite), "settings": system.settings}
    result = {**score(suite, records, judge), **about, "output_dir": str(folder)}
    write_json(folder / "results.json", result)
    return result


def _study(args: Namespace, suite: Suite, settings: Record) -> None:
    qa = _load(args, settings)
    result = {**study(qa, suite.items), "settings": model_settings(qa)}
    rows = {name: {k: v for k, v in row.items() if "interval" not in k} for name, row in result["methods"].items()}
    counts = f"{result['videos']} videos, {result['failed']} of them unreadable and left out."
    print(json.dumps(result) if args.json else "\n".join([report.table(rows), "", counts, *result["errors"]]))


def main(args: Namespace) -> None:
    if args.judge_url and not args.judge:
        raise ValueError("--judge_url needs --judge, the model's name at that address.")
    if args.segmentation and (args.sweep or args.baseline):
        raise ValueError("--segmentation goes with neither --sweep nor --baseline.")
    state = PartialState(cpu=args.device == "cpu" or not torch.accelerator.is_available(), timeout=LONGEST_WAIT)
    variants = _variants(args)
    with state.main_process_first():
        suite = _suite(args)
    if args.segmentation:
        return _study(args, suite, variants[DEFAULT]) if state.is_main_process else None
    if not args.judge and any(item.kind == "judged" for item in suite.items):
        raise ValueError(f"{suite.name} has answers that only a judge can score. Name one with --judge.")

    chosen = args.output_dir
    if not chosen and state.is_main_process:
        chosen = tempfile.mkdtemp(prefix="run-", dir=cached_assets_path("videoscaffold", "evaluation"))
        print(f"To resume this run, add: --output_dir {chosen}", file=sys.stderr)
    root = Path(broadcast_object_list([chosen])[0]).expanduser()
    judge = LanguageModelJudge(args.judge, args.judge_url, root) if args.judge and state.is_main_process else None
    results = {}
    for name, settings in variants.items():
        slug = re.sub(r"[^\w.=]+", "-", name)[:60]
        folder = root if name == DEFAULT else root / f"{slug}-{digest(name)[:6]}"
        results[name] = _evaluate(args, suite, settings, folder, judge)
    if state.is_main_process and args.sweep:
        print(json.dumps(results) if args.json else report.compare(results))
    elif state.is_main_process:
        print(json.dumps(results[DEFAULT]) if args.json else report.describe(results[DEFAULT]))
