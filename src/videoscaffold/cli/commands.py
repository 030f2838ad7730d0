"""What each command does. Whatever can be checked is checked before a model is loaded."""

import io
import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig

from videoscaffold.modeling_videoscaffold import VideoScaffoldConfig
from videoscaffold.modeling_videoscaffold.memory.senses import Senses
from videoscaffold.modeling_videoscaffold.memory.video import VideoMemory
from videoscaffold.processing import Video, speech
from videoscaffold.processing.media.live import is_endless
from videoscaffold.processing.media.network import TIMEOUT_SECONDS
from videoscaffold.processing.media.subtitles import read_subtitles
from videoscaffold.processing.questions import Question
from videoscaffold.processing.times import window_between

from .. import storage
from ..answer import Cited
from ..caching import Cache
from ..exporting import check_target, transcript, transcript_as, write_transcript
from ..pipeline import pipeline_of, settings_of
from ..progress import with_progress
from ..stream import Stream
from . import cache
from .prompt import converse, format_reply, format_span


def _checked_source(args: Namespace) -> Any:
    # Unbuffered, since a thread that is blocked in a buffered read keeps the interpreter from exiting.
    source = io.FileIO(sys.stdin.fileno(), closefd=False) if args.video == "-" else args.video
    if not args.video.endswith(".safetensors") and not is_endless(source):
        Video(source, args.fps, may_be_sound=not args.no_audio).check()
    if args.subtitles:
        read_subtitles(args.subtitles)
    if args.save and not args.save.endswith(".safetensors"):
        raise ValueError(f"--save needs a name that ends in .safetensors, got {args.save}.")
    return source


@contextmanager
def _opened(args: Namespace) -> Iterator[Stream]:
    source, path = _checked_source(args), Path(args.video).expanduser()
    is_cached = "://" not in args.video and not args.no_cache and Cache("watched").limit_bytes and path.is_file()

    qa = pipeline_of(args)
    if args.video.endswith(".safetensors"):
        stream = qa.resume(args.video)
    elif args.live or is_endless(source):
        stream = qa.stream(source, timeout=TIMEOUT_SECONDS if args.timeout is None else args.timeout)
    elif is_cached:
        stream = cache.watch(qa, path)
    else:
        stream = qa.watch(source, progress=True)
    if not stream.memory.pictures.is_live:
        speech.unload()
    try:
        with stream:
            if args.subtitles:
                stream.set_subtitles(args.subtitles)
            yield stream
    finally:
        if args.save:
            stream.save(args.save)


def _refuse_endless(args: Namespace) -> None:
    if is_endless(args.video):
        raise ValueError(
            "This source never ends. Follow it with `ask` and its prompt, and keep the memory with --save."
        )


def ask(args: Namespace) -> None:
    window_between(args.start, args.end)
    if args.question is not None:
        Question.parse(args.question, args.options)
    elif args.options:
        raise ValueError("--options needs a question.")
    with _opened(args) as stream:
        if args.question is None:
            converse(stream, args)
        else:
            reply = stream.ask(args.question, args.options, start=args.start, end=args.end)
            print(json.dumps(reply) if args.json else format_reply(reply))


def locate(args: Namespace) -> None:
    _refuse_endless(args)
    window_between(args.start, args.end)
    with _opened(args) as stream:
        found = stream.locate(args.text, top_k=args.top_k, start=args.start, end=args.end)
    lines = [f"{format_span(span)}  {span['score']:.3f}  {span['source']}" for span in found]
    print(json.dumps(found) if args.json else "\n".join(lines) or "Not found.")


def events(args: Namespace) -> None:
    _refuse_endless(args)
    if args.output:
        check_target(args.output)
    with _opened(args) as stream:
        if args.output:
            stream.export(args.output, level=args.level, captions=args.captions)
        if args.json or not args.output:
            found = stream.events(args.level, captions=args.captions)
            lines = [f"{format_span(event)}  {event.get('caption') or ''}".rstrip() for event in found]
            print(json.dumps(found) if args.json else "\n".join(lines))


def _words_config(args: Namespace) -> VideoScaffoldConfig:
    """A checkpoint has its own settings for words. A stock backbone has none."""
    stored = PreTrainedConfig.get_config_dict(args.model)[0] if args.model else {}
    own = stored if stored.get("model_type") == VideoScaffoldConfig.model_type else {}
    return VideoScaffoldConfig.from_dict(own | settings_of(args) | {"screen_text": args.screen, "motion": False})


def _transcript(args: Namespace) -> list[Cited]:
    """Only a memory that is to be saved needs the model."""
    if args.save:
        with _opened(args) as stream:
            return stream.transcript(screen=args.screen)
    source, end_seconds = _checked_source(args), 0.0
    if args.video.endswith(".safetensors"):
        memory = storage.load(None, source).memory
    else:
        memory, senses = VideoMemory(), Senses(_words_config(args), audio=False if args.subtitles else None)
        video = Video(source, args.fps or 1, may_be_sound=not args.no_audio)
        video.is_blind = not args.screen
        for items in senses.of_whole(video, partial(with_progress, progress=True)):
            memory.add_words(senses.config, items)
        end_seconds = memory.end_of(video)
    if args.subtitles:
        memory.subtitles.give(read_subtitles(args.subtitles))
    return transcript(memory, args.screen, end_seconds)


def transcribe(args: Namespace) -> None:
    _refuse_endless(args)
    target = check_target(args.output, is_transcript=True) if args.output else None
    if args.no_audio and not args.screen:
        raise ValueError("With --no-audio there is nothing to write down but the screen, so add --screen.")
    if not (lines := _transcript(args)):
        print("videoscaffold: No speech was heard, so nothing is written.", file=sys.stderr)
    elif target:
        write_transcript(lines, target)
    if not args.subtitles and any(line["source"] == "subtitles" for line in lines):
        print("videoscaffold: These are the video's subtitles. --ignore-subtitles hears its sound.", file=sys.stderr)
    if args.json or not target:
        print(json.dumps(lines) if args.json else transcript_as(".txt", lines), end="\n" * args.json)


def train(args: Namespace) -> None:
    from videoscaffold.train.command import main

    main(args.words)
