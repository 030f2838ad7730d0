"""Chooses the device and dtype that suit the machine."""

import torch


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def device_for(placement: object) -> torch.device:
    """The kind of device that a `device_map` computes on."""
    places = list(placement.values()) if isinstance(placement, dict) else [placement]
    return (
        torch.device("cpu") if all(str(place).split(":")[0] in ("cpu", "disk") for place in places) else best_device()
    )


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is slower than float32."""
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        is_native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
        return torch.bfloat16 if is_native and torch.backends.cpu.get_cpu_capability() == "AVX512" else torch.float32
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16


def device_of(model: torch.nn.Module) -> torch.device:
    """Where the model's first weights that are not offloaded are."""
    return next((weights.device for weights in model.parameters() if not weights.is_meta), torch.device("meta"))
