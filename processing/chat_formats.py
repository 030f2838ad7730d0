"""Each backbone family's chat format. A video or a picture is a single placeholder token, which the model expands."""

from collections.abc import Callable
from typing import NamedTuple

COMPONENTS = "videoscaffold_components"

# SmolVLM's stock format. The space before a video belongs to the model's text, as part of that text's first token.
SMOLVLM = (
    "<|im_start|>"
    "{% for message in messages %}"
    "{{ message['role'] | capitalize }}:"
    "{% if message['content'] is string %}{{ ' ' + message['content'] }}{% else %}"
    "{% for part in message['content'] %}"
    "{% if part['type'] == 'text' %}{{ (' ' if loop.first else '') + part['text'] }}"
    "{% elif part['type'] == 'video' %}{{ '<image>\\n\\n' }}"
    "{% else %}<image>{% endif %}"
    "{% endfor %}"
    "{% endif %}"
    "{{ '<end_of_utterance>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)

# These rewrite the messages for a checkpoint's own template, which follows them.
AS_STRINGS = (
    "{% set rewritten = namespace(messages=[]) %}"
    "{% for message in messages %}"
    "{% set content %}"
    "{% if message['content'] is string %}{{ message['content'] }}{% else %}"
    "{% for part in message['content'] %}{{ part['text'] if part['type'] == 'text' else 'MEDIA' }}{% endfor %}"
    "{% endif %}"
    "{% endset %}"
    "{% set rewritten.messages = rewritten.messages + [dict(message, content=content)] %}"
    "{% endfor %}"
    "{% set messages = rewritten.messages %}"
)
AS_TEXT_PARTS = AS_STRINGS.replace("content=content", "content=[dict(type='text', text=content)]")

# For a language model without a template. Vicuna, which LLaVA-1.5 is built on, was trained on the same.
PLAIN = (
    "{% for message in messages %}"
    "{{ message['role'] | upper }}: {{ message['content'] }}{{ eos_token if message['role'] == 'assistant' else ' ' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}ASSISTANT:{% endif %}"
)

# InstructBLIP's pictures come before everything, even the first token.
INSTRUCTBLIP = (
    "{% for message in messages if message['content'] is not string %}"
    "{% for part in message['content'] if part['type'] != 'text' %}<image>{% endfor %}"
    "{% endfor %}"
    "{{ bos_token }}" + AS_STRINGS.replace("MEDIA", "") + "{% for message in messages %}"
    "{{ message['content'] if message['role'] != 'assistant' else ' ' + message['content'] + eos_token }}"
    "{% endfor %}"
)


class ChatFormat(NamedTuple):
    template: Callable[[str | None, str], str]  # from the checkpoint's own template, and what starts every text
    placeholder: str = "<image>"
    user_turn: str = r"(?:USER:|user\n)(.*?)(?:ASSISTANT:|<\|im_end\|>|$)"  # finds what users said in a rendered chat


def _around(media: str, preamble: str = AS_STRINGS) -> Callable[[str | None, str], str]:
    def template(own: str | None, start: str) -> str:
        opening = "" if own and "bos_token" in own else start
        return opening + (preamble if own else AS_STRINGS).replace("MEDIA", media) + (own or PLAIN)

    return template


CHAT_FORMATS = {
    "smolvlm": ChatFormat(lambda own, start: SMOLVLM, user_turn=r"User:(.*?)<end_of_utterance>"),
    "llava": ChatFormat(_around("<image>\\n", AS_TEXT_PARTS)),
    "instructblip": ChatFormat(lambda own, start: INSTRUCTBLIP),
    "qwen3_vl": ChatFormat(_around("<|image_pad|>"), placeholder="<|image_pad|>"),
    COMPONENTS: ChatFormat(_around("<image>\\n")),
}
