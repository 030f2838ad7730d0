"""Writes a stack of standard transformer layers, or one linear layer, as an ONNX graph that multiplies in int8."""

import math
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

TOWER_ROTATION, LANGUAGE_ROTATION = 16, 64  # channels, at most. A language model has the larger outliers
# Without VNNI, two products are summed in 16 bits. Up to this weight, rotated rows all but never overflow them.
LARGEST_WEIGHT = 100
ALIGNMENT = 64
OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
IR_VERSION = 11


def _rotation(size: int) -> Tensor:
    """A Hadamard matrix. It spreads a channel's outliers, which would take all of int8's range, over its neighbours."""
    matrix = torch.ones(1, 1, device="cpu")
    while len(matrix) < size:
        matrix = torch.cat([torch.cat([matrix, matrix], 1), torch.cat([matrix, -matrix], 1)])
    return matrix / math.sqrt(len(matrix))


class Graph:
    """Values are (batch, tokens, width). Weights go to `file` as they come, so few are in memory at once."""

    def __init__(self, file: BinaryIO, file_name: str) -> None:
        self.file, self.file_name, self.rotation_size = file, file_name, LANGUAGE_ROTATION
        self.nodes: list[Any] = []
        self.constants: dict[Any, Any] = {}
        self.inputs, self.outputs = list[Any](), list[Any]()

    def input(self, name: str, *shape: int | str) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def output(self, *names: str) -> None:
        self.outputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]

    def _value(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        name = f"c{len(self.constants)}"
        if not isinstance(value, Tensor):
            return self.constants.setdefault(repr(value), numpy_helper.from_array(np.array(value), name)).name
        array = (value.detach().float() if value.is_floating_point() else value).contiguous().numpy()
        self.file.write(bytes(-self.file.tell() % ALIGNMENT))
        kind, place = helper.np_dtype_to_tensor_dtype(array.dtype), {"location": self.file_name}
        place |= {"offset": str(self.file.tell()), "length": str(self.file.write(array.data))}
        entries: Any = [{"key": key, "value": text} for key, text in place.items()]
        self.constants[name] = TensorProto(
            name=name, dims=array.shape, data_type=kind, data_location=TensorProto.EXTERNAL, external_data=entries
        )
        return name

    def __call__(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        domain, _, operator = operator.rpartition(".")
        names = [f"v{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(
            helper.make_node(operator, list(map(self._value, inputs)), names, None, None, domain, **attributes)
        )
        return names if outputs > 1 else names[0]

    def linear(self, rows: str, *layers: nn.Linear) -> list[str]:
        """Each row has its own scale, so none depends on another, and batching changes nothing."""
        width = layers[0].in_features
        rotation = _rotation(size := math.gcd(width, self.rotation_size))
        blocks = self("MatMul", self("Reshape", rows, [0, 0, width // size, size]), rotation)
        rotated = self("Reshape", blocks, [0, 0, width])
        largest = self("ReduceMax", self("Abs", rotated), [-1])  # if it is 0, so is the product, whatever the values
        values = self("QuantizeLinear", self("Div", rotated, largest), np.float32(1 / 127), np.uint8(128))
        products = []
        for layer in layers:
            weight = (layer.weight.detach().float().reshape(-1, size) @ rotation).view(-1, width)
            scales = weight.abs().amax(-1).clamp_(min=1e-12) / LARGEST_WEIGHT
            weight = weight.div_(scales[:, None]).round_().to(torch.int8).T
            product = self(
                "com.microsoft.MatMulIntegerToFloat", values, weight, np.float32(1 / 127), scales, np.uint8(128)
            )
            product = self("Mul", product, largest)
            products.append(product if layer.bias is None else self("Add", product, layer.bias))
        return products

    def to_bytes(self) -> bytes:
        graph = helper.make_graph(self.nodes, "layers", self.inputs, self.outputs, list(self.constants.values()))
        return helper.make_model(graph, opset_imports=OPSETS, ir_version=IR_VERSION).SerializeToString()


def write_linear(graph: Graph, layers: Sequence[Any]) -> None:
    graph.output(*graph.linear(graph.input("rows", "batch", "tokens", layers[0].in_features), *layers))


def write_encoder(graph: Graph, layers: Sequence[Any]) -> None:
    """SigLIP's layers, without a mask."""
    rows, graph.rotation_size = graph.input("rows", "batch", "tokens", layers[0].embed_dim), TOWER_ROTATION

    def normed(norm: nn.LayerNorm) -> str:
        return graph("LayerNormalization", rows, norm.weight, norm.bias, epsilon=norm.eps)

    for layer in layers:
        own = layer.self_attn
        parts = graph.linear(normed(layer.layer_norm1), own.q_proj, own.k_proj, own.v_proj)
        attended = graph("com.microsoft.MultiHeadAttention", *parts, num_heads=own.num_heads)
        rows = graph("Add", rows, *graph.linear(attended, own.out_proj))
        inner = graph("com.microsoft.FastGelu", *graph.linear(normed(layer.layer_norm2), layer.mlp.fc1))
        rows = graph("Add", rows, *graph.linear(inner, layer.mlp.fc2))
    graph.output(rows)


def write_decoder(graph: Graph, layers: Sequence[Any]) -> None:
    """Llama's layers. They take and give each layer's keys and values."""
    config, width = layers[0].self_attn.config, layers[0].self_attn.head_dim
    heads, shared = config.num_attention_heads, config.num_key_value_heads
    rows = graph.input("rows", "batch", "tokens", config.hidden_size)
    angles = [graph.input(name, "batch", "tokens", width // 2) for name in ("cos", "sin")]
    mask, presents = graph.input("mask", "batch", 1, "tokens", "all"), []

    def normed(rows: str, norm: Any) -> str:
        return graph("RMSNormalization", rows, norm.weight, epsilon=norm.variance_epsilon)

    for index, layer in enumerate(layers):
        own = layer.self_attn
        query, key, value = graph.linear(normed(rows, layer.input_layernorm), own.q_proj, own.k_proj, own.v_proj)
        if hasattr(own, "q_norm"):  # Qwen3's, for each head
            query, key = (
                graph("Reshape", normed(graph("Reshape", x, [0, 0, -1, width]), norm), [0, 0, -1])
                for x, norm in ((query, own.q_norm), (key, own.k_norm))
            )
        query, key = (graph("RotaryEmbedding", x, *angles, num_heads=n) for x, n in ((query, heads), (key, shared)))
        past = [graph.input(f"{name}{index}", "batch", shared, "past", width) for name in ("keys", "values")]
        attended, *present = graph(
            "Attention",
            query,
            key,
            value,
            mask,
            *past,
            outputs=3,
            q_num_heads=heads,
            kv_num_heads=shared,
            scale=own.scaling,
        )
        rows = graph("Add", rows, *graph.linear(attended, own.o_proj))
        gate, up = graph.linear(normed(rows, layer.post_attention_layernorm), layer.mlp.gate_proj, layer.mlp.up_proj)
        inner = graph("Mul", graph("com.microsoft.QuickGelu", gate, alpha=1.0), up)
        rows = graph("Add", rows, *graph.linear(inner, layer.mlp.down_proj))
        presents += present
    graph.output(rows, *presents)
