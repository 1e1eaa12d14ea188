"""PyTorch's attention functions as plain calls, whose products can be quantized."""

import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scores = query @ key.transpose(-2, -1) * (query.size(-1) ** -0.5 if scale is None else scale)
    # A finite mask gives no NaN, and half the range leaves room for the scores.
    lowest, hidden = torch.finfo(scores.dtype).min / 2, None
    if is_causal:
        size = scores.shape[-2:]
        scores = scores + torch.full(size, lowest, dtype=scores.dtype, device=scores.device).triu(1)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        hidden = ~attn_mask
        scores = scores + torch.zeros_like(hidden, dtype=scores.dtype).masked_fill(hidden, lowest)
    elif attn_mask is not None:
        hidden = attn_mask == -math.inf
        scores = scores + attn_mask.to(scores.dtype).clamp_min(lowest)
    weights = scores.softmax(-1)
    result = (functional.dropout(weights, dropout_p) if dropout_p else weights) @ value
    # PyTorch gives zeros for a query that sees no key.
    return result if hidden is None else result.masked_fill(hidden.all(-1, keepdim=True), 0)


def _open_up(function: Any) -> Callable[..., Any]:
    """A copy of one of PyTorch's functions that runs its body, and does not ask the mode first."""
    scope = function.__globals__ | {"has_torch_function": lambda _: False}
    return FunctionType(function.__code__, scope, function.__name__, function.__defaults__)


EXPANSIONS: dict[Any, Callable[..., Any]] = {
    functional.scaled_dot_product_attention: _attend,
    functional.multi_head_attention_forward: _open_up(functional.multi_head_attention_forward),
}
