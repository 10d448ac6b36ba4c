"""Precision and masking rules that every loss shares."""

import torch
from torch import Tensor

# Stands in for minus infinity in a softmax, where a row of infinities would give NaN.
EXCLUDED_LOGIT = -1e30


def upcast(values: Tensor, *partners: Tensor) -> Tensor:
    """Return `values` in float32, or in float64 if it or a partner is float64."""
    double = any(tensor.dtype == torch.float64 for tensor in (values, *partners))
    return values.to(torch.float64 if double else torch.float32)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Return `a @ b` in the operands' own precision, which autocast would lower."""
    if not torch.is_autocast_enabled(a.device.type):
        return a @ b  # Entering the context costs as much as a small product.
    with torch.autocast(a.device.type, enabled=False):
        return a @ b


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` where `mask` holds; a zero that keeps its graph where it never does."""
    return torch.where(mask, values, 0).sum() / mask.sum().clamp_min(1)
