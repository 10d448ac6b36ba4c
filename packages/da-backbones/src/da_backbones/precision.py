"""When to compute in bfloat16."""

from typing import Literal

import torch

Precision = Literal["auto", "fp32", "bf16"]


def uses_bfloat16(precision: Precision, device: torch.device) -> bool:
    """Resolve `auto`: only where the hardware has the instructions, as emulation is slow."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    return False
