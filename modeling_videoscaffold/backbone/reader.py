"""Has the backbone read a chat of text and pictures."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from os.path import commonprefix
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessor

from videoscaffold.processing.messages import Chat, said
from videoscaffold.processing.questions import CHOICE_OPENING
from videoscaffold.processing.stock import TOKEN_INPUTS, Inputs

from ..events.pixels import open_jpeg, to_image
from ..events.timed import Moment
from ..interface.qformer import ADAPTIVE_STEPS
from ..interface.sight import Sight
from ..prompt import Shown, Still, pictures_in
from ..reader import MAX_NEW_TOKENS, Reader, Weighed

# An overview's most tokens and most frames. On two cores, these take as long as people will wait for one answer.
CPU_BUDGET, ACCELERATOR_BUDGET = (2048, 12), (12288, 24)
MIN_OVERVIEW_FRAMES = 4  # fewer are no overview, whatever they cost
ANSWER_PART = 8  # a small context keeps only an eighth free for the answer
FRAMES_SHARE = 3 / 4  # of the context, at most; the rest is for the words


class UntrainedInterfaceWarning(UserWarning):
    """The language model sees the video only through random weights."""


class Tokenised(NamedTuple):
    """A chat's ids, with a placeholder for each of its pictures."""

    ids: list[int]
    pictures: Sequence[Still | Shown]


class _Sureness(LogitsProcessor):
    """Notes each row's highest log-probability at each step."""

    def __init__(self) -> None:
        self.steps: list[Tensor] = []

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        self.steps.append(scores.log_softmax(-1).amax(-1))
        return scores


class BackboneReader(Reader):
    def __init__(self, sight: Sight) -> None:
        self.sight, self.config, self.processor, self.wrapper = sight, sight.config, sight.processor, sight.wrapper
        self.has_labels, self.learnt = self.wrapper.is_hooked, self.wrapper.learnt
        self.is_stock = self.wrapper.is_hooked and self.config.interface == "connector"
        self.context: int = getattr(self.config.get_text_config(), "max_position_embeddings", None) or 10**9
        self.embed = self.wrapper.decoder.get_input_embeddings()
        self.device = torch.device("cpu") if self.embed.weight.is_meta else self.embed.weight.device
        self.is_sparing = self.device.type == "cpu" and self.config.form == "frames" and self.can_judge

    @property
    def can_judge(self) -> bool:  # type: ignore[override]
        """Processes that share out the layers must all run them equally often."""
        is_sharded = hasattr(self.embed.weight, "device_mesh") or hasattr(self.embed.weight, "ds_id")
        return self.wrapper.owner is not None and self.config.interface == "connector" and not is_sharded

    def _size(self, picture: Still | Shown) -> tuple[int, int]:
        if isinstance(picture, Still):
            return picture.picture.shape[2], picture.picture.shape[1]
        moments, index = picture.evidence.moments, picture.place or 0
        return self.sight.picture_of(picture.evidence.memory.pictures, moments[min(index, len(moments) - 1)]).size

    def _frame_length(self, size: tuple[int, int]) -> int:
        length = self.wrapper.layout(self.processor, size)["input_ids"].shape[1]
        if self.config.form == "summary":
            return self.config.qformer_queries * ADAPTIVE_STEPS
        if not self.is_stock and size not in self.learnt:
            self.learnt[size] = len(self.sight.still(Image.new("RGB", size)))
        return length if self.is_stock else length + self.learnt[size]

    def affordable_frames(self, like: Moment) -> int:
        tokens, frames = CPU_BUDGET if self.device.type == "cpu" else ACCELERATOR_BUDGET
        length = self._frame_length(open_jpeg(like.picture).size)
        fitting = int(FRAMES_SHARE * self.context / length)
        return max(1, min(frames, fitting, max(MIN_OVERVIEW_FRAMES, tokens // length)))

    def room_for(self, chat: Chat, answer_tokens: int = 0) -> float:
        length = len(self.tokenised(chat).ids)
        for picture in pictures_in(chat):
            is_all = isinstance(picture, Shown) and picture.place is None and self.config.form != "summary"
            length += self._frame_length(self._size(picture)) * (len(picture.evidence.shown_seconds) if is_all else 1)  # type: ignore[union-attr]
        return (self.context - max(answer_tokens, min(MAX_NEW_TOKENS, self.context // ANSWER_PART))) / length

    def tokenised(self, chat: Chat, is_open: bool = False) -> Tokenised:
        """Ready for an answer, or with `is_open` for its last message to go on."""
        template = self.processor.chat_template
        if self.wrapper.is_hooked:
            template = self.processor.pictures(self.wrapper.body.config).template(template)
        ending = {"continue_final_message" if is_open else "add_generation_prompt": True}
        return Tokenised(self.processor.chat_ids(chat, chat_template=template, **ending), pictures_in(chat))

    def inputs(self, rows: Sequence[Tokenised], side: str = "left") -> tuple[dict[str, Any], list[Tensor]]:
        """The backbone's inputs, and for each row where each of its ids, or its picture's last, now stands."""
        placeholder, mark = self.wrapper.placeholder_id(self.processor), self.wrapper.body.config.image_token_id
        tokens_of, seen, layouts, expanded, places = cache(self.sight.tokens), [], [], [], []

        def see(picture: Still | Shown) -> Inputs:
            if isinstance(picture, Still):
                if picture.tokens is None:
                    picture.tokens = self.sight.still(to_image(picture.picture), picture.is_frame)
                seen.append(picture.tokens)
            else:
                tokens, index = tokens_of(picture.evidence), picture.place
                seen.append(torch.cat(tokens) if index is None else tokens[index])
            layouts.append(layout := self.wrapper.layout(self.processor, self._size(picture)))
            if self.is_stock:
                return layout
            ids = [] if self.config.form == "summary" else layout["input_ids"][0].tolist()
            first = ids.index(mark) if ids else 0
            return {"input_ids": torch.tensor([ids[:first] + [mark] * len(seen[-1]) + ids[first + ids.count(mark) :]])}

        for ids, pictures in rows:
            if pictures and ids.count(placeholder) != len(pictures):
                raise ValueError(f"A prompt holds {ids.count(placeholder)} placeholders for {len(pictures)} pictures.")
            runs = [*map(see, pictures)][::-1]
            expanded.append(
                [runs.pop() if id == placeholder and runs else {"input_ids": torch.tensor([[id]])} for id in ids]
            )
            places.append(torch.tensor([run["input_ids"].shape[1] for run in expanded[-1]]).cumsum(0) - 1)
        if (longest := max(int(place[-1]) + 1 for place in places)) > self.context:
            raise ValueError(f"The prompt needs {longest} tokens, and the language model takes {self.context}.")

        def padded(values: list[Tensor], filling: int = 0) -> Tensor:
            return pad_sequence(values, True, filling, side).to(self.device)

        inputs: dict[str, Any] = {"attention_mask": padded([torch.ones(int(place[-1]) + 1).long() for place in places])}
        for name in [
            name for name in TOKEN_INPUTS if name == "input_ids" or (self.is_stock and seen and name in layouts[0])
        ]:
            values = [torch.cat([run.get(name, 0 * run["input_ids"])[0] for run in row]) for row in expanded]
            inputs[name] = padded(values, self.processor.tokenizer.pad_token_id * (name == "input_ids"))
        if seen and self.is_stock:
            inputs |= self.wrapper.hook(
                self.processor, [tokens.to(self.device, self.embed.weight.dtype) for tokens in seen], layouts
            )
        elif seen:  # the placeholder of a plain language model may have no embedding
            is_seen = inputs["input_ids"] == mark
            inputs["input_ids"] = inputs["input_ids"].clamp(max=self.embed.num_embeddings - 1)
            embeds = self.embed(inputs["input_ids"])
            inputs["inputs_embeds"] = embeds.masked_scatter(is_seen[..., None], torch.cat(seen).to(embeds))
        return inputs, places

    def generate(self, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if self.sight.interface.is_untrained:
            message = f"This model's {self.config.interface} interface is untrained, so its answers ignore the video."
            warnings.warn(f"{message} Fine-tune it first.", UntrainedInterfaceWarning, stacklevel=3)
        tokenizer, stops = self.processor.tokenizer, self.wrapper.owner.generation_config.eos_token_id
        if not args and "generation_config" not in kwargs:  # a checkpoint's own ids may lack the template's
            stops = {tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])} - {None}
            kwargs = {"eos_token_id": sorted(stops), "pad_token_id": tokenizer.pad_token_id, **kwargs}
        if kwargs.get("max_new_tokens"):
            kwargs["max_new_tokens"] = max(
                1, min(kwargs["max_new_tokens"], self.context - inputs["input_ids"].shape[1])
            )
        return self.wrapper.generate(None, *args, **inputs, **kwargs)

    @contextmanager
    def _as_before_training(self) -> Iterator[None]:
        """A second look during training is taken without dropout and LoRA, so that it can be kept for later epochs."""
        modules = list(self.wrapper.owner.modules()) if self.wrapper.owner.training or self.is_training else []
        states = [
            {name: vars(m)[name] for name in ("training", "_disable_adapters") if name in vars(m)} for m in modules
        ]
        try:
            for module in modules:
                vars(module).update(
                    training=False, **{"_disable_adapters": True} if hasattr(module, "disable_adapters") else {}
                )
            with torch.no_grad():
                yield
        finally:
            for module, state in zip(modules, states, strict=True):
                vars(module).pop("_disable_adapters", None)
                vars(module).update(state)

    def keeping_prefix(self) -> Reader:
        return _PrefixReader(self.sight) if self.is_stock else self

    def write(self, chats: Sequence[Chat], **generate_kwargs: Any) -> list[Weighed]:
        if not {"max_length", "generation_config"} & generate_kwargs.keys():
            generate_kwargs.setdefault("max_new_tokens", MAX_NEW_TOKENS)
        processors = [*(generate_kwargs.pop("logits_processor", None) or ()), sureness := _Sureness()]
        with self._as_before_training():
            inputs, _ = self.inputs([self.tokenised(chat) for chat in chats])
            output = self.generate(inputs, logits_processor=processors, **generate_kwargs)
        new_ids = getattr(output, "sequences", output)[:, inputs["input_ids"].shape[1] :]
        texts, rows = self.processor.batch_decode(new_ids, skip_special_tokens=True), torch.stack(sureness.steps, 1)
        return [
            Weighed.of(text.strip(), row)
            for text, row in zip(texts, rows[:: len(rows) // len(texts)].tolist(), strict=True)
        ]

    def weigh(self, chat: Chat, words: Sequence[str], meanings: Sequence[str] | None = None) -> Tensor:
        """Each word is scored on the token with which the template would have the model write it."""
        opening = CHOICE_OPENING if meanings else ""

        def answered(asked: Chat, word: str) -> Tokenised:
            return self.tokenised([*asked, said("assistant", f"{opening} {word}".strip())], is_open=True)

        if (key := (opening, *words)) not in self.learnt:
            endings = [answered([said("user", "?")], word).ids for word in words]
            shared = len(commonprefix(endings))
            self.learnt[key] = [ids[shared] for ids in endings], len(endings[0]) - shared
        (firsts, length), (ids, pictures) = self.learnt[key], answered(chat, words[0])
        with self._as_before_training():
            step = {"max_new_tokens": 1, "num_beams": 1, "output_logits": True, "return_dict_in_generate": True}
            output = self.generate(self.inputs([Tokenised(ids[:-length], pictures)])[0], **step)
        return output.logits[0][0].float().log_softmax(-1)[firsts]


class _PrefixReader(BackboneReader):
    """Keeps the language model's keys and values for the start of the last prompt, up to its last picture."""

    kept: tuple[Tokenised, Any] | None = None

    def inputs(self, rows: Sequence[Tokenised], side: str = "left") -> tuple[dict[str, Any], list[Tensor]]:
        (inputs, places), (ids, pictures) = super().inputs(rows, side), rows[0]
        if not pictures:
            return inputs, places
        prefix = Tokenised(ids[: len(ids) - ids[::-1].index(self.wrapper.placeholder_id(self.processor))], pictures)
        if not self.kept or self.kept[0] != prefix:
            self.kept = prefix, self.wrapper.run(**super().inputs([prefix])[0], use_cache=True).cache
        return {**{k: inputs[k] for k in ("input_ids", "attention_mask")}, "cache": copy.deepcopy(self.kept[1])}, places
