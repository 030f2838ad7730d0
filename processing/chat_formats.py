"""Each backbone family's chat format. A video or a picture is a single placeholder token, which the model expands."""

from typing import NamedTuple


class ChatFormat(NamedTuple):
    template: str
    placeholder: str
    user_turn: str  # a regular expression that finds what the user said in a rendered chat


# The stock format. The space before a video belongs to the model's text, as it is part of that text's first token.
SMOLVLM = ChatFormat(
    template=(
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
    ),
    placeholder="<image>",
    user_turn=r"User:(.*?)<end_of_utterance>",
)

CHAT_FORMATS = {"smolvlm": SMOLVLM}
