"""Runs commands in new processes, for their time and their peak memory. Needs Linux or macOS."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

PYTHON = os.environ.get("BENCHMARK_PYTHON", sys.executable)  # that of a plain install, which imports less


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


# A child counts its parent's memory as its own peak, so a small process starts it.
STARTER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))"""


def python(*words: str, **variables: str) -> Cost:
    start, command = time.perf_counter(), [sys.executable, "-c", STARTER, PYTHON, *words]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(time.perf_counter() - start, int(done.stdout) / 1e9)


def in_new_cache(*commands: tuple[str, ...], **variables: str) -> list[Cost]:
    """Our commands one after another. Models are downloaded and converted already, but no video is known."""
    with tempfile.TemporaryDirectory() as folder:
        return [python("-m", "videoscaffold", *words, HF_ASSETS_CACHE=folder, **variables) for words in commands]


@contextmanager
def one_core_busy() -> Iterator[None]:
    other = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        yield
    finally:
        other.kill()
        other.wait()
