"""Prints this GPU's table of speeds: VideoScaffold beside its stock backbone, which share the same RANDOM weights.

Random weights take as long as trained ones, but point to other frames. The videos are generated, without sound or text.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import av
import numpy as np
import torch
import transformers as hf
from PIL import Image
from speed import DESCRIBE, TOKENS, Rate, bare_decode
from stock import Stock
from timing import timed

from videoscaffold import VideoScaffoldConfig, VideoScaffoldForConditionalGeneration
from videoscaffold.eval import report
from videoscaffold.modeling_videoscaffold.hub.loading import wrap
from videoscaffold.modeling_videoscaffold.runtime.hardware import best_device, best_dtype
from videoscaffold.pipeline import VideoQAPipeline
from videoscaffold.processing.downloads import DEFAULT_BACKBONE, DEFAULT_EVENT_ENCODER
from videoscaffold.processing.questions import Question

WIDTH, HEIGHT, RATE, SCENE_SECONDS = 640, 360, 25, 5
QUESTIONS = "Which {}animal is shown?", "Which of these {}animals can be seen here?"
ANIMALS = ["a cat", "a dog", "a horse", "a bird"]
QWEN = "qwen3-vl-8b"  # made up here, so that it needs no download
QWEN_TEXT = {"intermediate_size": 12288, "num_hidden_layers": 36, "num_key_value_heads": 8}
QWEN_TOKENS = {"vision_start": "<|vs|>", "vision_end": "<|ve|>", "image": "<|image_pad|>", "video": "<|video_pad|>"}
QWEN_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for p in m.content %}"
    "{{ p.text if p.type == 'text' else '<|vs|><|' + p.type + '_pad|><|ve|>' }}{% endfor %}<end_of_utterance>"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
QWEN_VIDEO_TOKENS = 12288  # as many as our overview may have


def write_video(path: Path, seconds: int) -> str:
    """Scenes of blurred colours, across which the camera pans."""
    rng = np.random.default_rng(0)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, {"preset": "veryfast"}, width=WIDTH, height=HEIGHT)
        for _ in range(seconds // SCENE_SECONDS):
            colours = Image.fromarray(rng.integers(0, 256, (9, 19, 3), np.uint8))
            scene = np.array(colours.resize((WIDTH + SCENE_SECONDS * RATE, HEIGHT)))
            for left in range(SCENE_SECONDS * RATE):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(scene[:, left : left + WIDTH].copy())))
        container.mux(stream.encode())
    return str(path)


def write_qwen(folder: Path) -> str:
    """The files of a Qwen3-VL with the layers of the 8B model, around the default backbone's tokenizer."""
    named = {f"{name}_token": token for name, token in QWEN_TOKENS.items()}
    tokenizer = hf.AutoTokenizer.from_pretrained(DEFAULT_BACKBONE, extra_special_tokens=named)
    ids = {f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in named.items()}
    hf.Qwen3VLConfig(text_config=QWEN_TEXT, vision_config={"out_hidden_size": 4096}, **ids).save_pretrained(folder)
    pictures = hf.Qwen2VLImageProcessor(patch_size=16)
    videos = hf.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": QWEN_VIDEO_TOKENS * 2 * 32 * 32})
    hf.Qwen3VLProcessor(pictures, tokenizer, videos, chat_template=QWEN_TEMPLATE).save_pretrained(folder)
    return str(folder)


def write_encoder(folder: Path) -> str:
    torch.manual_seed(0)
    hf.SiglipModel(hf.AutoConfig.from_pretrained(DEFAULT_EVENT_ENCODER)).save_pretrained(folder)
    hf.SiglipTokenizer.from_pretrained(DEFAULT_EVENT_ENCODER).save_pretrained(folder)
    return str(folder)


class RandomStock(Stock):
    def __init__(self, name: str) -> None:
        config, self.processor = hf.AutoConfig.from_pretrained(name), hf.AutoProcessor.from_pretrained(name)
        torch.manual_seed(0)
        with best_device() as device:
            self.model = hf.AutoModelForImageTextToText.from_config(config, dtype=best_dtype(device)).eval()

    def wrapped(self, encoder: str) -> VideoQAPipeline:
        settings = {"event_encoder": encoder, "audio": False, "screen_text": False}
        config, _ = VideoScaffoldConfig.from_backbone(self.model.config, **settings)
        return VideoQAPipeline(wrap(VideoScaffoldForConditionalGeneration, self.model, config))


def row(ours: float, other: float) -> dict[str, str]:
    shown = [f"{figure:.0f}" if figure >= 100 else f"{figure:.3g}" for figure in (ours, other)]
    return {"ours": shown[0], "other": shown[1], "other / ours": f"{other / ours:.2f}"}


def peak_gigabytes(function: Callable[[], Any]) -> float:
    torch.cuda.reset_peak_memory_stats()
    function()
    return torch.cuda.max_memory_allocated() / 1e9


def measure(qa: VideoQAPipeline, stock: Stock, video: str, repeat: int) -> dict[str, tuple[float, float]]:
    """Each repeat has questions of its own length, as a user's are, since a GPU may prepare kernels for each length."""
    first, second = (text.format("little " * repeat) for text in QUESTIONS)
    rates, whole = (Rate(), Rate()), {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    theirs = timed(stock.first_token, video, Question.parse(first, ANIMALS).prompt)[1]
    stream, watching = timed(qa.watch, video)
    ours = watching + timed(stream.ask, first, ANIMALS)[1]
    inputs = stock.inputs(video, Question.parse(second, ANIMALS).prompt)
    again = timed(stream.ask, second, ANIMALS, follow_up=False)[1]
    figures = {
        "first token, with options, s; stock": (ours, theirs),
        "first token of a description, s; stock": (timed(qa, video, DESCRIBE, max_new_tokens=1)[1], theirs),
        "a second question, s; stock": (again, timed(stock.model.generate, **inputs, max_new_tokens=1)[1]),
        "watching, s; a bare decode": (watching, timed(bare_decode, video)[1]),
    }
    stream.ask(second, follow_up=False, streamer=rates[0], **whole)
    stock.model.generate(**inputs, streamer=rates[1], use_cache=True, **whole)
    figures["a further token, ms; stock"] = 1000 / rates[0].per_second, 1000 / rates[1].per_second
    figures["tokens in the prompt; stock"] = rates[0].prompt_length, rates[1].prompt_length
    return figures


def table(qa: VideoQAPipeline, stock: Stock, video: str, repeats: int) -> str:
    own_bytes = sum(weights.nbytes for weights in set(qa.model.parameters()) - set(stock.model.parameters()))
    ours = peak_gigabytes(lambda: qa(video, DESCRIBE, max_new_tokens=1))  # these also warm up
    theirs = peak_gigabytes(lambda: stock.first_token(video, DESCRIBE)) - own_bytes / 1e9
    runs = [measure(qa, stock, video, repeat) for repeat in range(repeats)]
    rows = {name: row(*map(median, zip(*(run[name] for run in runs), strict=True))) for name in runs[0]}
    return report.table(rows | {"peak GPU memory, GB; stock": row(ours, theirs)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=[DEFAULT_BACKBONE, QWEN], help="only their configs are read")
    parser.add_argument("--seconds", nargs="+", type=int, default=[30, 600], help="the videos' lengths")
    parser.add_argument("--repeats", type=int, default=3, help="of which the median is taken (%(default)s)")
    args = parser.parse_args()

    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, transformers {hf.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        videos = {seconds: write_video(Path(folder, f"{seconds}.mp4"), seconds) for seconds in args.seconds}
        encoder = write_encoder(Path(folder, "encoder"))
        for name in args.models:
            stock = RandomStock(write_qwen(Path(folder, name)) if name == QWEN else name)
            qa, size = stock.wrapped(encoder), f"{stock.model.num_parameters() / 1e9:.1f}B in {stock.model.dtype}"
            for seconds, video in videos.items():
                print(f"\n{name}, {size}, {seconds} s\n\n{table(qa, stock, video, args.repeats)}", flush=True)
            del qa, stock


if __name__ == "__main__":
    main()
