"""Stock checkpoints of several families, with tiny random weights."""

import json
import shutil

import torch
import transformers as hf
from support import TINY_QFORMER

from videoscaffold import VideoScaffoldForConditionalGeneration, VideoScaffoldProcessor
from videoscaffold.modeling_videoscaffold.runtime.hardware import best_device

SIZES = {
    **dict.fromkeys(("hidden_size", "out_hidden_size", "intermediate_size"), 32),
    **dict.fromkeys(("num_hidden_layers", "depth", "num_heads", "num_attention_heads", "num_key_value_heads"), 2),
    "head_dim": 16,
    "deepstack_visual_indexes": [0, 1],
    "fullatt_block_indexes": [1],
    "initializer_range": 0.2,
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{{ 'PICTURE' if p.type == 'image' else p.text }}{% endfor %}{% endif %}<end_of_utterance>"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SQUARE, TOWER = {"height": 64, "width": 64}, {"image_size": 64, "patch_size": 16}
QWEN = {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>", "image": "<|image_pad|>", "video": "<|v|>"}
QWEN_PICTURE = "<|vision_start|><|image_pad|><|vision_end|>"
QWEN_SIZE = {"size": {"shortest_edge": 32 * 32, "longest_edge": 96 * 96}}
IDEFICS = {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 64}}
# For each: its special tokens, a picture in a chat, and settings of its config, image processor and processor
MADE_UP = {
    "smolvlm": ({"image": "<image>"}, "<image>", {"vision_config": TOWER}, IDEFICS, {"image_seq_len": 4}),
    "idefics3": ({"image": "<image>"}, "<image>", {"vision_config": TOWER}, IDEFICS, {"image_seq_len": 4}),
    "qwen2_5_vl": (QWEN, QWEN_PICTURE, {}, QWEN_SIZE, {}),
    "qwen3_vl": (QWEN, QWEN_PICTURE, {}, {**QWEN_SIZE, "patch_size": 16}, {}),
    "gemma3": (
        {"boi": "<boi>", "eoi": "<eoi>", "image": "<image>"},
        "<boi>",
        {"vision_config": TOWER, "mm_tokens_per_image": 4},
        {"size": SQUARE},
        {"image_seq_length": 4},
    ),
    "internvl": (
        {"start_image": "<img>", "end_image": "</img>", "context_image": "<image>", "image": "<image>", "video": "<v>"},
        "<image>",
        {"vision_config": {"image_size": [64, 64], "patch_size": [16, 16]}},
        {"size": SQUARE},
        {"image_seq_length": 4},
    ),
    "llava_onevision": (
        {"image": "<image>", "video": "<v>"},
        "<image>",
        {
            "vision_config": {**TOWER, "model_type": "siglip_vision_model"},
            "image_grid_pinpoints": [[64, 64], [128, 128]],
        },
        {"size": SQUARE, "image_grid_pinpoints": [[64, 64], [128, 128]]},
        {"num_image_tokens": 16, "vision_feature_select_strategy": "full"},
    ),
    "llava": (
        {"image": "<image>"},
        "<image>",
        {"vision_config": {**TOWER, "model_type": "clip_vision_model"}},
        {"size": {"shortest_edge": 64}, "crop_size": SQUARE},
        {"patch_size": 16, "num_additional_image_tokens": 1, "vision_feature_select_strategy": "default"},
    ),
}


def write_made_up(family, tokenizer_name, folder):
    """The files that a family's checkpoint has beside its weights, around a stand-in tokenizer and template."""
    tokens, picture, settings, pictures, processing = MADE_UP[family]
    named = {f"{name}_token": token for name, token in tokens.items()}
    tokenizer = hf.AutoTokenizer.from_pretrained(tokenizer_name, extra_special_tokens=named)
    tokenizer.chat_template = TEMPLATE.replace("PICTURE", picture)
    tokenizer.save_pretrained(folder)
    config = hf.AutoConfig.for_model(family, **settings)
    config.text_config.update(
        {"vocab_size": len(tokenizer), "pad_token_id": None, "bos_token_id": None, "eos_token_id": None}
    )
    config.update({f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in named.items()})
    config.save_pretrained(folder)
    hf.IMAGE_PROCESSOR_MAPPING[type(config)]["pil"](**pictures).save_pretrained(folder)
    (folder / "processor_config.json").write_text(json.dumps(processing))


def with_tiny_weights(source, folder):
    """Copies a checkpoint's files, narrows its layers, and leaves its tokens, context and picture sizes as they are."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors*", "*.bin"), dirs_exist_ok=True)
    config = hf.AutoConfig.from_pretrained(folder)
    for part in (config.vision_config, text := config.text_config):
        part.update({name: size for name, size in SIZES.items() if hasattr(part, name)})
    if getattr(text, "layer_types", None):
        text.layer_types = [text.layer_types[0], "full_attention"]
    if "qwen" in config.model_type:
        text.rope_parameters["mrope_section"] = [4, 2, 2]
    torch.manual_seed(0)
    stock = hf.AutoModelForImageTextToText.from_config(config, dtype=torch.float32)
    for weights in stock.parameters():
        if not weights.any():  # some connectors start at zero, and would hide the picture
            torch.nn.init.normal_(weights, std=0.1)
    stock.save_pretrained(folder)
    return hf.AutoModelForImageTextToText.from_pretrained(folder).to(best_device())


def wrapped(stock, tiny_siglip, **settings):
    settings = {"event_encoder": tiny_siglip, "dtype": torch.float32, **TINY_QFORMER, **settings}
    model = VideoScaffoldForConditionalGeneration.from_pretrained(stock.name_or_path, **settings)
    return model, VideoScaffoldProcessor.for_model(model)
