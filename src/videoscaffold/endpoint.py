"""Has an OpenAI-compatible server read the evidence. Only the chosen frames and words are sent to it."""

import os
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import openai
import torch
from torch import Tensor

from videoscaffold.modeling_videoscaffold import VideoScaffoldConfig
from videoscaffold.modeling_videoscaffold.events.pixels import compress
from videoscaffold.modeling_videoscaffold.events.timed import Moment
from videoscaffold.modeling_videoscaffold.prompt import Shown, Still, pictures_in
from videoscaffold.modeling_videoscaffold.reader import MAX_NEW_TOKENS, Reader, TooMuchError, Weighed
from videoscaffold.processing import VideoScaffoldProcessor
from videoscaffold.processing.media.containers import describe, is_address
from videoscaffold.processing.messages import Chat, Message, text_of
from videoscaffold.processing.replies import parse_choice

KEY_VARIABLE = "OPENAI_API_KEY"
REPLY_TIMEOUT_SECONDS = 300.0  # a local server on a CPU takes minutes over a dozen frames
RETRIES = 4  # with the client's back-off, about eight seconds, or as long as the server asks
MOST_FRAMES = 12  # of an overview; a server does not tell what a frame costs
UNLISTED_LOGPROB = -20.0  # of a word that the server does not list
SAMPLING = {"temperature": "temperature", "top_p": "top_p", "seed": "seed", "stop_strings": "stop"}


class EndpointError(OSError):
    """The server did not answer. The stream and its conversation are as they were."""


def _url(picture: Still | Shown) -> str:
    jpeg = (
        compress(picture.picture)
        if isinstance(picture, Still)
        else picture.evidence.moments[picture.place or 0].picture
    )
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def _message(message: Message) -> dict[str, Any]:
    parts = [
        p if "text" in p else {"type": "image_url", "image_url": {"url": _url(p["image"])}} for p in message["content"]
    ]
    return {"role": message["role"], "content": parts if pictures_in([message]) else text_of(message)}


def _tokens(choice: Any) -> list[Any]:
    return (choice.logprobs and choice.logprobs.content) or []


class Endpoint(Reader):
    """
    Args:
        address: Such as http://localhost:8000/v1.
        model: Its name at that address, if the server has more than one.
    """

    is_local = False

    def __init__(
        self,
        config: VideoScaffoldConfig,
        processor: VideoScaffoldProcessor,
        address: str,
        model: str | None = None,
        timeout_seconds: float | None = None,
    ) -> None:
        if not is_address(address):
            raise ValueError(
                f"endpoint must be an address such as http://localhost:8000/v1, got {describe(address)!r}."
            )
        if config.form != "frames":
            raise ValueError("A server reads frames, so it needs recall=True and an interface that shows them.")
        self.config, self.processor, self.learnt = config, processor, {}
        self.name, self._model, self._most_pictures, self._refused = describe(address), model, 10**6, set[str]()
        key, timeout = os.environ.get(KEY_VARIABLE, "").strip() or "none", timeout_seconds or REPLY_TIMEOUT_SECONDS
        self._client = openai.OpenAI(base_url=address, api_key=key, timeout=timeout, max_retries=RETRIES)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (openai.OpenAIError, AttributeError, IndexError, TypeError) as error:
            cause = str(error) if isinstance(error, openai.OpenAIError) else "its reply is not in OpenAI's form"
            if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
                cause = f"it refused the key in {KEY_VARIABLE}"  # its own words may quote a part of the key
            hidden = cause.replace(self._client.api_key, "***") if os.environ.get(KEY_VARIABLE) else cause
            raise EndpointError(f"{self.name} did not answer: {hidden[:500]}") from None

    @cached_property
    def model(self) -> str:
        with self._explained():
            names = [self._model] if self._model else [model.id for model in self._client.models.list()]
        if len(names) != 1:
            raise ValueError(f"Name one of the models of {self.name} as endpoint_model: {', '.join(names[:20])}.")
        return names[0]

    def affordable_frames(self, like: Moment) -> int:
        return min(MOST_FRAMES, self._most_pictures)

    def room_for(self, chat: Chat, answer_tokens: int = 0) -> float:
        return self._most_pictures / max(1, len(pictures_in(chat)))

    def _complete(self, chat: Chat, **options: Any) -> Any:
        """What a server refuses, it is not sent again: an option, or so many pictures."""
        if "max_tokens" in self._refused:
            options["max_completion_tokens"] = options.get("max_completion_tokens") or options["max_tokens"]
        sent = {name: value for name, value in options.items() if name.removeprefix("top_") not in self._refused}
        try:
            return self._client.chat.completions.create(model=self.model, messages=list(map(_message, chat)), **sent)  # type: ignore[arg-type]
        except openai.APIStatusError as error:
            if named := {
                name
                for name in ("logprobs", "temperature", "max_tokens")
                if name in sent and name in str(error) and "context" not in str(error)
            }:
                self._refused |= named
                return self._complete(chat, **options)
            count, is_size = (
                len(pictures_in(chat)),
                error.status_code == 413 or re.search("(?i)image|context|too long", str(error)),
            )
            if count < 2 or not is_size or isinstance(error, openai.RateLimitError):
                raise
            stated = re.search(r"(?i)(?:most|than|to|of|only) (\d+) image", str(error))
            if stated and 0 < int(stated[1]) < count:  # other refusals may be due to this question alone
                self._most_pictures = int(stated[1])
            raise TooMuchError(f"{self.name} does not take a prompt with {count} pictures.") from None

    def write(self, chats: Sequence[Chat], **generate_kwargs: Any) -> list[Weighed]:
        streamer, is_sampled = generate_kwargs.pop("streamer", None), generate_kwargs.pop("do_sample", False)
        options = {
            "max_tokens": generate_kwargs.pop("max_new_tokens", MAX_NEW_TOKENS),
            "temperature": float(is_sampled),
            "logprobs": True,
        }
        if unknown := sorted(generate_kwargs.keys() - SAMPLING.keys()):
            raise ValueError(
                f"A server takes max_new_tokens, do_sample, streamer, {', '.join(SAMPLING)}; not {unknown}."
            )
        options |= {SAMPLING[name]: value for name, value in generate_kwargs.items()}
        with self._explained():
            if streamer is None:
                choices = (self._complete(chat, **options).choices[0] for chat in chats)
                return [Weighed.of((c.message.content or "").strip(), [t.logprob for t in _tokens(c)]) for c in choices]
            chunks, text, is_whole, logprobs = self._complete(chats[0], stream=True, **options), "", False, []
            streamer.put(torch.empty(0, dtype=torch.long))
            for choice in (choice for chunk in chunks for choice in chunk.choices):
                text, is_whole = text + (piece := choice.delta.content or ""), is_whole or bool(choice.finish_reason)
                logprobs += [token.logprob for token in _tokens(choice)]
                streamer.put(self.processor.tokenize(piece))
            streamer.end()
        if not is_whole:
            raise EndpointError(f"{self.name} broke off its answer.")
        return [Weighed.of(text.strip(), logprobs)]

    def weigh(self, chat: Chat, words: Sequence[str], meanings: Sequence[str] | None = None) -> Tensor:
        """The written reply decides. Log-probabilities, where the server gives them, say by how much."""
        with self._explained():
            choice = self._complete(
                chat, max_tokens=MAX_NEW_TOKENS, temperature=0, logprobs=True, top_logprobs=20
            ).choices[0]
            text, tokens = choice.message.content or "", _tokens(choice)
        named = parse_choice(text, meanings or words)
        for token in tokens:
            listed = [(other.token.strip(" \n(*.)"), other.logprob) for other in token.top_logprobs or ()]
            odds = [max((p for piece, p in listed if piece == word), default=UNLISTED_LOGPROB) for word in words]
            if (
                max(odds) > UNLISTED_LOGPROB
                if named is None
                else token.token.strip(" \n(*.)") == words[named] and listed
            ):
                return torch.tensor(odds).clamp(min=UNLISTED_LOGPROB)
        if named is None and not meanings:  # neither yes nor no
            return torch.zeros(len(words))
        if named is None:
            raise EndpointError(f"{self.name} replied {text[:200]!r}, which is none of {', '.join(words)}.")
        return torch.tensor([UNLISTED_LOGPROB * (index != named) for index in range(len(words))])
