"""Fits a backbone's own chat template to chats with pictures, and reads back what it rendered."""

import re
from collections.abc import Callable
from itertools import cycle
from os.path import commonprefix

from transformers import PreTrainedTokenizerBase

from .messages import Chat, said

PLACEHOLDER = "<image>"  # for a language model that has no token of its own for a picture

# For a language model without a template. Vicuna was trained on the same.
PLAIN = (
    "{% for message in messages %}"
    "{{ message['role'] | upper }}: {{ message['content'] }}{{ eos_token if message['role'] == 'assistant' else ' ' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}ASSISTANT:{% endif %}"
)


def _rewriting(content: str) -> str:
    """Goes before a template, and gives each message another content."""
    return (
        "{% set new = namespace(messages=[]) %}{% for message in messages %}"
        "{% set text %}{% for part in message['content'] %}{{ part.get('text', picture) }}{% endfor %}"
        f"{{% endset %}}{{% set new.messages = new.messages + [dict(message, content={content})] %}}"
        "{% endfor %}{% set messages = new.messages %}"
    )


# InstructBLIP's pictures come before everything, even the first token, and it knows no roles.
INSTRUCTBLIP = (
    "{% for message in messages %}{% for part in message['content'] if 'text' not in part %}<image>{% endfor %}"
    "{% endfor %}{{ bos_token }}{% set picture = '' %}" + _rewriting("text") + "{% for message in messages %}"
    "{{ message['content'] if message['role'] != 'assistant' else ' ' + message['content'] + eos_token }}{% endfor %}"
)
_STOPPING = _rewriting(
    "[dict(type='text', text=text + eos_token)] if message['role'] == 'assistant' else message['content']"
)


def fit_template(own: str | None, tokenizer: PreTrainedTokenizerBase, takes_pictures: bool) -> str:
    """The template as it is, unless it lacks a place for pictures, the first token, or an end to its answers."""
    template = (
        own if own and takes_pictures else "{% set picture = '<image>\\n' %}" + _rewriting("text") + (own or PLAIN)
    )
    chat: list = [said("user", "?"), said("assistant", "\0")]
    start, _, end = str(tokenizer.apply_chat_template(chat, chat_template=template, tokenize=False)).partition("\0")
    if not any(token in end for token in tokenizer.get_added_vocab() if token.strip()):
        template = _STOPPING + template
    lacks_start = tokenizer.bos_token_id in tokenizer.encode("") and not start.startswith(tokenizer.bos_token)
    return "{{ bos_token }}" * lacks_start + template


def migrated(template: str, family: str) -> str:
    """A processor of format version 1 flattened each chat before the backbone's own template saw its pictures."""
    start, _, rest = template.partition("{% set rewritten = ")
    own = rest.partition("{% set messages = rewritten.messages %}")[2]
    return start + own if family in ("llava", "qwen3_vl") and "'image'" in own else template


def chat_in(text: str, render: Callable[[Chat], str]) -> Chat:
    """The chat that a text with pictures was rendered from, found by what `render` puts around known words."""
    plain, pictured = (render([said("user", *parts, "\0")]).partition("\0")[0] for parts in ([], [{"type": "image"}]))
    picture = pictured[len(commonprefix([plain, pictured])) :].removesuffix(plain)
    marked = re.sub(f"{re.escape(picture)}|{re.escape(picture.strip())}", "\0", text)
    if "\0" not in marked:
        return []
    marked = re.sub(f"^(\0+)({re.escape(plain)})", r"\2\1", marked)  # where pictures stand before everything
    for roles in (["user"], ["system", "user"]):
        pieces = render([said(role, "\0") for role in (*roles, "assistant", "user")]).split("\0")
        *heads, to_answer, to_question, end = (piece.strip() or piece for piece in pieces)
        if not (opening := re.match("(.*?)".join(map(re.escape, heads)), marked, re.DOTALL)):
            continue
        rest, chat = marked[opening.end() :], [said("system", system.strip()) for system in opening.groups()]
        for role, ending in cycle((("user", to_answer), ("assistant", to_question))):
            turn, _, rest = rest.partition(ending) if ending else (rest, "", "")
            parts = re.split("(\0)", turn.strip().removesuffix(end))
            chat.append(said(role, *({"type": "image"} if part == "\0" else part for part in parts)))
            if not rest.strip():
                break
        if text.startswith(render(chat[: -1 if role == "assistant" else None]).rstrip()):
            return chat
    raise ValueError("This text is no chat in the processor's template. Use apply_chat_template(tokenize=True).")
