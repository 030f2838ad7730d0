"""The road of `forward` and `generate`: from `input_ids`, where a video is one token, to the whole prompt."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from videoscaffold.processing import Video
from videoscaffold.processing.messages import Chat, Part, said, text_of
from videoscaffold.processing.processor import VideoBatch
from videoscaffold.processing.questions import Question

from .backbone.reader import Tokenised
from .events.pixels import from_pixels, shrink
from .memory.senses import Senses
from .memory.video import VideoMemory
from .memory.watching import Watcher
from .prompt import Still, picture
from .retrieval.evidence import Turn
from .retrieval.gather import Gatherer

if TYPE_CHECKING:
    from .modeling import VideoScaffoldModel


class Spliced(NamedTuple):
    inputs: dict[str, Any]  # to run the backbone on
    origins: Tensor | None  # (batch, original length): where the token after each original one is predicted
    prediction_loss: Tensor | None


def watch(watcher: Watcher, video: Any, **download_options: Any) -> VideoMemory:
    """A Video, a picture, or what a training cache puts in a video's place."""
    if hasattr(video, "replay"):
        return video.replay(watcher)
    memory, video = VideoMemory(), video if isinstance(video, Video) else Video([video])
    for items in Senses(watcher.config, **download_options).of_whole(video):
        memory.add(watcher, items)
    memory.finish_with(video)
    return memory


def _turns(chat: Chat) -> Iterator[Turn]:
    for message, reply in zip(chat, [*chat[1:], said("user")], strict=True):
        if message["role"] == "user" and (text := text_of(message)).strip():
            yield Turn(Question.parse(text), text_of(reply) if reply["role"] == "assistant" else "")


def _origins(before: list[int], after: list[int]) -> list[int]:
    """For each of the first ids, the place among the second from which its successor is predicted."""
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    places, origins = {a + offset: b + offset for a, b, size in blocks for offset in range(size)}, [len(after) - 1]
    for index in reversed(range(1, len(before))):
        origins.append(max(0, places[index] - 1) if index in places else origins[-1])
    return origins[::-1]


def splice(
    model: VideoScaffoldModel, input_ids: Tensor, mask: Tensor | None, batch: VideoBatch, for_generation: bool = False
) -> Spliced:
    """Watches each video, gathers the evidence for its chat's last question, and builds the chat anew around that.

    What follows the last question in `input_ids`, such as an answer to train on, stays as it is.
    """
    if len(input_ids) != len(batch.rows):
        raise ValueError(f"input_ids has {len(input_ids)} prompts, and pixel_values_videos {len(batch.rows)}.")
    watcher, reader = model.watcher(batch.processor), model.reader(batch.processor)
    reader.is_training = not for_generation
    is_real = torch.ones_like(input_ids).bool() if mask is None else mask.bool()
    watched: dict[int, VideoMemory] = {}

    def gathered(part: Part, chat: Chat) -> Part:
        if part["type"] == "text":
            return part
        if part["type"] == "image" and model.config.shows_frames:
            return picture(Still(shrink(from_pixels(part["image"]), model.config.picture_pixels)))
        if id(source := part[part["type"]]) not in watched:
            watched[id(source)] = watch(watcher, source, **batch.processor.download_options)
        (memory := watched[id(source)].snapshot()).set_subtitles(watcher, part.get("subtitles", ()))
        *earlier, (question, *_) = list(_turns(chat)) or [Turn(Question(""), "")]
        is_alone = sum(other["type"] != "text" for message in chat for other in message["content"]) == 1
        question = replace(question, given_window=part.get("window"))
        return {"type": "video", "video": Gatherer(watcher, reader, memory).gather(question, earlier, is_alone)}

    rows, origins = [], []
    with torch.autocast(reader.device.type, enabled=False):  # so that training gathers what inference does
        for row, row_is_real, asked in zip(input_ids, is_real, batch.rows, strict=True):
            ids = row[row_is_real].tolist()
            shared = len(commonprefix([ids, asked.ids])) if asked else 0
            prompt = Tokenised([], [])
            if asked:
                chat: Chat = [
                    {**m, "content": [gathered(part, asked.chat) for part in m["content"]]} for m in asked.chat
                ]
                prompt = reader.tokenised(reader.fit(chat, len(ids) - shared)[1])
                if (unshared := asked.ids[shared:]) and prompt.ids[-len(unshared) :] != unshared:
                    raise ValueError("input_ids no longer begins with the prompt that the processor made of this chat.")
                del prompt.ids[len(prompt.ids) - len(unshared) :]
            if not for_generation:
                head = _origins(ids[:shared], prompt.ids) if shared else []
                origins.append([*head, *range(len(prompt.ids), len(prompt.ids) + len(ids) - shared)])
            rows.append(prompt._replace(ids=prompt.ids + ids[shared:]))
        inputs, places = reader.inputs(rows, "left" if for_generation else "right")
    if for_generation:
        return Spliced(inputs, None, None)
    placed = torch.cat([place[origin] for place, origin in zip(places, origins, strict=True)]).to(input_ids.device)
    losses = [torch.cat(found).mean() for memory in watched.values() if (found := memory.pictures.prediction_losses)]
    inputs["input_ids"] = None if "inputs_embeds" in inputs else inputs["input_ids"]
    return Spliced(
        inputs,
        torch.zeros_like(input_ids).masked_scatter(is_real, placed),
        torch.stack(losses).mean() if losses else None,
    )
